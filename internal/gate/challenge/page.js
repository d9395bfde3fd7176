// This is ES5, for old browsers. It hashes by itself, because WebCrypto needs HTTPS.
(function () {
  "use strict";
  var bits = +document.querySelector("script[data-bits]").getAttribute("data-bits");
  var go = document.getElementById("go");
  var status = document.getElementById("status");
  var next = go.getAttribute("data-next") || go.getAttribute("href");

  // countTry adds this try to the last record, "<time> <tries> <page>", if that is recent and of this page.
  function countTry(record, page) {
    var last = String(record).split(" ");
    var isRepeat = last[2] === page && Date.now() - last[0] < 10000;
    return [Date.now(), isRepeat ? +last[1] + 1 : 1, page];
  }

  // isLooping reports whether answers to this page keep leading back to it.
  function isLooping() {
    var record;
    try {
      record = countTry(sessionStorage.getItem("botgate"), location.pathname + next.slice(0, next.lastIndexOf("=")));
      sessionStorage.setItem("botgate", record.join(" "));
    } catch (error) {
      // Storage is off when cookies are. Then a loop shows in the URL, and the tab's name keeps
      // the record. Other sites may read that name, so it does not say which page this is.
      if (location.search.indexOf("botgate_ticket=") < 0) return false;
      record = countTry(window.name, "botgate");
      window.name = record.join(" ");
    }
    return record[1] > 4;
  }
  if (isLooping()) {
    status.textContent = "The check did not go through. Please try the button, or come back in a minute.";
    return;
  }

  // SHA-256's constants are the fractions of the square and cube roots of the first primes.
  var H = new Int32Array(8);
  var K = new Int32Array(64);
  for (var n = 2, primes = 0; primes < 64; n++) {
    var divisor = 2;
    while (n % divisor) divisor++;
    if (divisor < n) continue;
    if (primes < 8) H[primes] = Math.sqrt(n) % 1 * 4294967296;
    K[primes++] = Math.pow(n, 1 / 3) % 1 * 4294967296;
  }

  // The one block holds the ticket's last 32 characters, the nonce, padding and the length in bits.
  var w = new Int32Array(64);
  for (var at = 0; at < 32; at++) w[at >> 2] = w[at >> 2] << 8 | next.charCodeAt(next.length - 32 + at);
  w[9] = 1 << 31;
  w[15] = 36 * 8;

  // firstWord returns the hash's first 32 bits. Rotations are written out, since calls are slow without a JIT.
  function firstWord(nonce) {
    var a = H[0], b = H[1], c = H[2], d = H[3], e = H[4], f = H[5], g = H[6], h = H[7];
    w[8] = nonce;
    for (var i = 0; i < 64; i++) {
      if (i > 15) {
        var x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + ((x >>> 7 | x << 25) ^ (x >>> 18 | x << 14) ^ x >>> 3) +
          w[i - 7] + ((y >>> 17 | y << 15) ^ (y >>> 19 | y << 13) ^ y >>> 10);
      }
      var t = h + ((e >>> 6 | e << 26) ^ (e >>> 11 | e << 21) ^ (e >>> 25 | e << 7)) +
        (e & f ^ ~e & g) + K[i] + w[i] | 0;
      var u = ((a >>> 2 | a << 30) ^ (a >>> 13 | a << 19) ^ (a >>> 22 | a << 10)) + (a & b ^ a & c ^ b & c) | 0;
      h = g; g = f; f = e; e = d + t | 0;
      d = c; c = b; b = a; a = t + u | 0;
    }
    return a + H[0];
  }

  // search pauses now and then, so that a slow device stays responsive.
  function search(nonce) {
    var pause = Date.now() + 200;
    while (firstWord(nonce) >>> 32 - bits) {
      nonce++;
      if (nonce % 1024 === 0 && Date.now() > pause) return setTimeout(search, 0, nonce);
    }
    status.textContent = "Done. Your page is on its way.";
    // Replacing keeps this page out of the history, so the back button works.
    location.replace(next + ".w" + nonce + location.hash);
  }
  go.hidden = true;
  status.textContent = "Your browser is doing the check. There is nothing to click.";
  setTimeout(search, 0, 0);
})();

// This is ES5, for old browsers. It hashes by itself, because WebCrypto needs HTTPS.
(function () {
  "use strict";
  var retry = document.getElementById("retry");
  if (retry) return setTimeout(function () {
    location.replace(retry.getAttribute("data-next") + location.hash);
  }, 1000 * retry.getAttribute("data-seconds"));

  var go = document.getElementById("go");
  var status = document.getElementById("status");
  var bits = +status.getAttribute("data-bits");
  var next = go.getAttribute("data-next") || go.getAttribute("href");
  var arrival = window.performance && performance.getEntriesByType && performance.getEntriesByType("navigation")[0] || {};
  function say(what) { status.textContent = status.getAttribute("data-" + what); }

  // isLooping reports whether our answers keep leading back here. It counts in the
  // tab's name, which works without cookies, and leaves a name that is in use alone.
  function isLooping() {
    var last = /^botgate (\d+) (\d+)$/.exec(window.name);
    var followsAnswer = arrival.redirectCount > 0 || location.search.indexOf("botgate_ticket=") >= 0;
    if (!followsAnswer || arrival.type === "reload" || window.name && !last) return false;
    var tries = last && Date.now() - last[1] < 10000 ? +last[2] + 1 : 1;
    window.name = "botgate " + Date.now() + " " + tries;
    return tries > 4;
  }
  if (isLooping()) return say("stuck");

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

  // location.hash lacks a "#:~:text=" part. A browser scrolls to such a text only if we leave before this page has loaded.
  var fragment = String(/#.*/.exec(arrival.name) || location.hash);

  // search pauses now and then, so that a slow device stays responsive.
  function search(nonce) {
    var pause = Date.now() + 200;
    while (firstWord(nonce) >>> 32 - bits) {
      nonce++;
      if (nonce % 1024 === 0 && Date.now() > pause && fragment.indexOf(":~:") < 0) return setTimeout(search, 0, nonce);
    }
    say("done");
    // Replacing keeps this page out of the history.
    location.replace(next + ".w" + nonce + fragment);
  }
  go.hidden = true;
  document.querySelector("h1").textContent = document.title;
  say("working");
  search(0);
})();

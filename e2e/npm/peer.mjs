// Signs or verifies one request with the npm package web-bot-auth.
//
//   peer.mjs sign <private JWK> <url> <Signature-Agent>   prints headers
//   peer.mjs verify <private JWK> <url>                   reads headers
import { readFileSync } from "node:fs";
import { signatureHeaders, verify } from "web-bot-auth";
import { signerFromJWK, verifierFromJWK } from "web-bot-auth/crypto";

const [action, keyFile, url, agent] = process.argv.slice(2);
const { d, ...publicKey } = JSON.parse(readFileSync(keyFile, "utf8"));

if (action === "sign") {
  const headers = { "Signature-Agent": agent };
  const created = new Date();
  const expires = new Date(created.getTime() + 60_000);
  const signer = await signerFromJWK({ ...publicKey, d });
  Object.assign(headers, await signatureHeaders(new Request(url, { headers }), signer, { created, expires }));
  for (const [name, value] of Object.entries(headers)) console.log(`${name}: ${value}`);
} else {
  const lines = readFileSync(0, "utf8").trim().split("\n");
  const headers = lines.map((line) => line.match(/^([^:]+): (.*)$/).slice(1));
  await verify(new Request(url, { headers }), await verifierFromJWK(publicKey));
  console.log("valid");
}

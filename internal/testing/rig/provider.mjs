// Runs npm's oidc-provider on loopback. It adds only the people, a page to choose one, and /test/ for the rig.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [library, issuer, certFile, keyFile, callback] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(library));

const people = new Map();
let provider, serve;

// replaceKey makes the provider sign with a new key, and publish only that.
function replaceKey() {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  provider = new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: ["only for tests"] },
    adapter: Store,
    clients: [
      { client_id: "muster", client_secret: "secret", redirect_uris: [callback], grant_types: ["authorization_code", "refresh_token"] },
      { client_id: "pipeline", client_secret: "secret", redirect_uris: [], response_types: [], grant_types: ["client_credentials"] },
    ],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    findAccount: (_, sub) => people.get(sub) && { accountId: sub, claims: () => ({ ...people.get(sub), sub }) },
    pkce: { required: () => true },
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    expiresWithSession: () => false,
    renderError: (ctx, error) => void (ctx.body = error),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => ({ scope: "", audience: "pipelines", accessTokenFormat: "jwt" }) },
    },
  });
  serve = provider.callback();
}

// A Store keeps the provider's codes and tokens while its key is replaced.
const stored = new Map();
class Store {
  constructor(kind) { this.kind = kind; }
  async upsert(id, value) { stored.set(this.kind + id, value); }
  async find(id) { return stored.get(this.kind + id); }
  async findByUid(uid) { return [...stored.values()].find((value) => value.kind == this.kind && value.uid == uid); }
  async consume(id) { stored.get(this.kind + id).consumed = Math.floor(Date.now() / 1000); }
  async destroy(id) { stored.delete(this.kind + id); }
  async revokeByGrantId(grantId) { stored.forEach((value, key) => value.grantId == grantId && stored.delete(key)); }
}

async function choosePerson(req, res, accountId) {
  if (!accountId) {
    res.setHeader("Content-Type", "text/html");
    return res.end([...people.keys()].map((name) => `<p><a href="?as=${name}">${name}</a>`).join(""));
  }
  const grant = new provider.Grant({ accountId, clientId: "muster" });
  grant.addOIDCScope((await provider.interactionDetails(req, res)).params.scope);
  await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
}

replaceKey();
createServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) }, async (req, res) => {
  const { pathname, searchParams } = new URL(req.url, issuer);
  if (pathname.startsWith("/interaction/")) return choosePerson(req, res, searchParams.get("as"));
  if (!pathname.startsWith("/test/")) return serve(req, res);
  if (pathname == "/test/key") replaceKey();
  if (pathname == "/test/person") people.set(searchParams.get("name"), await json(req));
  res.end();
}).listen(new URL(issuer).port, "127.0.0.1");

// A certified OpenID Connect provider, with a sign-in page that takes any name.
// Usage: node provider.js ISSUER REDIRECT_URI CLIENT_ID CLIENT_SECRET

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [issuer, redirectUri, id, secret] = process.argv.slice(2);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  clients: [id, "another-client"].map((client_id) => ({
    client_id,
    client_secret: secret,
    redirect_uris: [redirectUri],
  })),
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  claims: { email: ["email"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com` }) }),
  // Its own pages fetch a font from another site.
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => (context.body = error),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  if (context.method === "GET") {
    context.type = "html";
    context.body = `<form method="post"><label>Account <input name="account"></label>
      <button>Go on</button><button name="deny">Deny</button></form>`;
    return;
  }
  const form = new URLSearchParams(await text(context.req));
  const result = form.has("deny") ? { error: "access_denied" } : await signIn(form.get("account"));
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});

async function signIn(accountId) {
  const grant = new provider.Grant({ accountId, clientId: id });
  grant.addOIDCScope("openid email");
  return { login: { accountId }, consent: { grantId: await grant.save() } };
}

// One account gets an ID token that is right in every way, but is meant for the other client.
provider.use(async (context, next) => {
  await next();
  const code = context.oidc?.route === "token" && context.oidc.entities.AuthorizationCode;
  if (code?.accountId !== "wrong-audience") return;
  const client = await provider.Client.find("another-client");
  const token = new provider.IdToken({ sub: code.accountId }, { ctx: context, client });
  token.scope = "openid";
  token.set("nonce", code.nonce);
  context.body.id_token = await token.issue({ use: "idtoken" });
});

const { hostname, port } = new URL(issuer);
provider.listen(port, hostname);

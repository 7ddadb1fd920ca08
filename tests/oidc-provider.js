// A real OpenID Connect provider on loopback. Its one client gets JWT access tokens for the audience `assent`.
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";

const [port, alg] = process.argv.slice(2);
const privateJwk = async (alg) => exportJWK((await generateKeyPair(alg, { extractable: true })).privateKey);

new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "job", client_secret: "test", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] },
  ],
  jwks: { keys: await Promise.all(["RS256", "ES256", "EdDSA"].map(privateJwk)) },
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      defaultResource: () => "https://assent.test",
      getResourceServerInfo: () => ({ scope: "", audience: "assent", accessTokenFormat: "jwt", jwt: { sign: { alg } } }),
    },
  },
  extraTokenClaims: () => ({ groups: ["finance"] }),
}).listen(Number(port), "127.0.0.1");

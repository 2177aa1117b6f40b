import { callbackify } from 'node:util'
import type { Connection as Carrier, saslAuthenticateV2 as Authenticate } from '@platformatic/kafka'
import type { Connection } from './connection.ts'
import type { Sasl } from './credentials.ts'
import { saslAuthenticateV2, saslHandshakeV1, saslOAuthBearer, saslPlain, saslScramSha } from './library.ts'

const RENEW_AT_SHARE = 0.8

/** Logs in, or in again. Resolves to the time, by `performance.now()`, from which that is due once more. */
export async function logIn(connection: Connection, sasl: Sasl): Promise<number> {
  await connection.call(saslHandshakeV1.api, [sasl.mechanism])
  const { sessionLifetimeMs } = await authenticate(connection, sasl)
  return sessionLifetimeMs > 0 ? performance.now() + Number(sessionLifetimeMs) * RENEW_AT_SHARE : Infinity
}

async function authenticate(connection: Connection, sasl: Sasl): Promise<Authenticate.SaslAuthenticateResponse> {
  // The library's mechanisms only pass their connection on to this function.
  const unused = {} as Carrier
  const exchange = callbackify((_: Carrier, bytes: Buffer) =>
    connection.call(saslAuthenticateV2.api, [bytes]),
  ) as Authenticate.SASLAuthenticationAPI

  if (sasl.mechanism === 'PLAIN') return saslPlain.authenticate(exchange, unused, sasl.username, sasl.password)
  if (sasl.mechanism !== 'OAUTHBEARER') {
    const algorithm = sasl.mechanism === 'SCRAM-SHA-256' ? 'SHA-256' : 'SHA-512'
    return saslScramSha.authenticate(exchange, unused, algorithm, sasl.username, sasl.password)
  }
  const response = await saslOAuthBearer.authenticate(exchange, unused, sasl.token, sasl.extensions)
  // A broker refuses a token with a reply that looks like success, but is not empty (RFC 7628, section 3.2.2).
  if (response.authBytes.length === 0) return response
  throw new Error('SASL authentication failed', { cause: new Error(`token refused: ${response.authBytes}`) })
}

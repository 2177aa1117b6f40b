import { readFile } from 'node:fs/promises'
import { type ConnectionOptions as TlsOptions, createSecureContext } from 'node:tls'
import type { KafkaOptions, SaslOptions } from '../../config/source-options.ts'
import { CupelError, messageOf } from '../../errors.ts'

export type Sasl =
  | { mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'; username: string; password: string }
  | { mechanism: 'OAUTHBEARER'; token: string | (() => Promise<string>); extensions: Record<string, string> }

export interface Credentials {
  tls: TlsOptions | undefined
  sasl: Sasl | undefined
}

const TOKEN_TIMEOUT_MS = 4000

export async function loadCredentials({ tls, sasl }: KafkaOptions): Promise<Credentials> {
  return { tls: tls && (await loadTls(tls)), sasl: sasl && saslFor(sasl) }
}

async function loadTls({
  ca,
  cert,
  key,
  passphrase,
  servername,
}: NonNullable<KafkaOptions['tls']>): Promise<TlsOptions> {
  try {
    const secureContext = createSecureContext({
      ca: await readPem(ca),
      cert: await readPem(cert),
      key: await readPem(key),
      passphrase,
    })
    return { secureContext, servername }
  } catch (cause) {
    throw new CupelError('config', `cannot load the TLS files: ${messageOf(cause)}`, {
      hint: 'In source.kafka.tls, ca, cert and key are paths of PEM files, and an encrypted key needs its passphrase.',
      cause,
    })
  }
}

async function readPem(path: string | undefined): Promise<string | undefined> {
  if (path === undefined) return undefined
  const text = await readFile(path, 'utf8')
  // Node.js ignores authorities that it cannot parse, such as a Java trust store.
  if (!text.includes('-----BEGIN ')) throw new Error(`${path} is not a PEM file`)
  return text
}

function saslFor(options: SaslOptions): Sasl {
  const { mechanism, username = '', password = '' } = options
  if (mechanism !== 'OAUTHBEARER') return { mechanism, username, password }
  return { mechanism, token: options.token ?? renewingToken(options), extensions: options.extensions ?? {} }
}

/** A connection logs in again after 80 % of its token's remaining life, and by then this gives a new token. */
function renewingToken(options: SaslOptions): () => Promise<string> {
  let cached = { token: '', renewAtMs: 0 }
  return async () => {
    if (Date.now() >= cached.renewAtMs) cached = await requestToken(options)
    return cached.token
  }
}

/** OAuth 2's client credentials grant (RFC 6749, section 4.4). */
async function requestToken(options: SaslOptions): Promise<{ token: string; renewAtMs: number }> {
  const { token_url: url = '', client_id: id = '', client_secret: secret = '', scope } = options
  const { host } = new URL(url)
  const details = {
    hint: 'Check token_url, client_id, client_secret and scope in source.kafka.sasl.',
    context: { host },
  }
  const response = await fetch(url, {
    method: 'POST',
    headers: { authorization: `Basic ${btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
    signal: AbortSignal.timeout(TOKEN_TIMEOUT_MS),
  }).catch(() => {
    throw new CupelError('source-unreachable', `cannot reach the token server ${host}`, { ...details, retryable: true })
  })

  const reply = (await response.json().catch(() => null)) as { access_token?: unknown; expires_in?: unknown } | null
  if (typeof reply?.access_token !== 'string') {
    const message = `the token server ${host} gave no token (HTTP ${response.status})`
    throw new CupelError('source-denied', message, { ...details, retryable: response.status >= 500 })
  }
  const lifeMs = (Number(reply.expires_in) || 0) * 1000
  return { token: reply.access_token, renewAtMs: Date.now() + lifeMs / 2 }
}

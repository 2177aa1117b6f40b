import { CupelError } from '../../errors.ts'
import type { Credentials } from './credentials.ts'
import { protocolErrors, protocolErrorsCodesById } from './library.ts'

type Cause = Error & { code?: string; apiId?: string; serverErrorMessage?: string | null }

/** Says why talking to a broker failed, in terms of the option to change. */
export function connectionError(error: unknown, broker: string, { tls, sasl }: Credentials): CupelError {
  const causes = causesOf(error)
  const ours = causes.find((cause) => cause instanceof CupelError)
  if (ours) return ours

  const root = causes.at(-1)
  const reason = (root?.serverErrorMessage || root?.message || String(error)).trim()
  const has = (pattern: RegExp): boolean =>
    causes.some(({ code, apiId, message }) => pattern.test(`${code} ${apiId} ${message}`))
  const denied = (message: string, hint: string): CupelError =>
    new CupelError('source-denied', `Kafka broker ${broker} ${message}`, { hint, context: { broker } })
  const unreachable = (hint: string): CupelError => {
    const message = `cannot reach Kafka broker ${broker}: ${reason}`
    return new CupelError('source-unreachable', message, { hint, context: { broker }, retryable: true })
  }

  if (has(/Broker requires TLS/)) return denied('expects TLS', 'Set source.kafka.tls to true, or to your certificates.')
  if (has(/UNSUPPORTED_SASL_MECHANISM/)) {
    return denied(
      `does not offer ${sasl?.mechanism}`,
      'Set source.kafka.sasl.mechanism to one that the broker enables.',
    )
  }
  if (has(/ILLEGAL_SASL_STATE/)) {
    return denied('expects no SASL login', "Remove source.kafka.sasl, or use the port of the broker's SASL listener.")
  }
  if (has(/SASL authentication failed|SASL_AUTHENTICATION_FAILED/)) {
    return denied(`refused the login: ${reason}`, 'Check the credentials and the mechanism in source.kafka.sasl.')
  }
  if (has(/ERR_TLS_CERT_ALTNAME_INVALID/)) {
    return denied(`has a certificate for another name: ${reason}`, 'Use that name, or set source.kafka.tls.servername.')
  }
  if (has(/ALERT_(BAD_CERTIFICATE|CERTIFICATE_|UNKNOWN_CA)/)) {
    return denied('wants a client certificate that it trusts', 'Check cert and key in source.kafka.tls.')
  }
  if (has(/CERT|UNABLE_TO_VERIFY/)) {
    const hint = 'Set source.kafka.tls.ca to the PEM file of the authority that signed it.'
    return denied(`has a certificate that is not trusted: ${reason}`, hint)
  }
  if (has(/before secure TLS connection|ERR_SSL_/)) {
    return unreachable('If the broker does not speak TLS on this port, change the port or remove source.kafka.tls.')
  }
  if (has(/Connection closed|Not a reply|ECONNRESET|EPIPE|Request timed out/)) {
    const missing = [!tls && 'tls', !sasl && 'sasl', tls && 'tls.cert'].filter(Boolean).join(' or ')
    return unreachable(`Check that this is Kafka's port, and whether the broker expects ${missing} in source.kafka.`)
  }
  return unreachable(
    "Check that the broker is running, and that source.kafka.brokers and the broker's advertised.listeners " +
      'give addresses that this machine can reach.',
  )
}

/** Kafka's name for an error code, such as NOT_LEADER_OR_FOLLOWER. */
export function errorName(code: number): string {
  return protocolErrors[protocolErrorsCodesById[code] ?? '']?.id ?? `error ${code}`
}

/** A broker's refusal to serve a partition. Most pass once the cluster has settled on a leader. */
export function partitionError(name: string, topic: string): CupelError {
  if (name === 'TOPIC_AUTHORIZATION_FAILED') {
    return new CupelError('source-denied', `Kafka does not allow reading ${topic}`, {
      hint: "Grant Cupel's user Read on the topic, with kafka-acls.",
      context: { topic },
    })
  }
  return new CupelError('source-unreachable', `Kafka cannot serve a partition of ${topic}: ${name}`, {
    hint: 'Check that each partition has a leader, with kafka-topics --describe.',
    context: { topic },
    retryable: true,
  })
}

function causesOf(error: unknown): Cause[] {
  if (!(error instanceof Error)) return []
  return [error, ...(error instanceof AggregateError ? error.errors : [error.cause]).flatMap(causesOf)]
}

import type { API } from '@platformatic/kafka'
import { CupelError } from '../../errors.ts'
import { Connection, type Room } from './connection.ts'
import type { Credentials } from './credentials.ts'
import { connectionError } from './diagnose.ts'
import { fetchById, fetchByName } from './fetch-api.ts'
import { apiVersionsV1, ResponseError } from './library.ts'
import { logIn } from './login.ts'

const CLIENT_ID = 'cupel'

interface Session {
  connection: Connection
  /** Resolves once requests may be made. */
  fetchVersion: Promise<number>
  logInAtMs: number
}

/** A connection to one broker, made when it is needed and again after a failure. It throws only `CupelError`s. */
export class Broker {
  readonly #address: string
  readonly #credentials: Credentials
  readonly #timeoutMs: number
  readonly #clientId: string
  #session: Session | undefined

  constructor(address: string, credentials: Credentials, timeoutMs: number, clientId = CLIENT_ID) {
    this.#clientId = clientId
    this.#address = address
    this.#credentials = credentials
    this.#timeoutMs = timeoutMs
  }

  /** A response that holds error codes is returned like any other, since its other parts are still good. */
  call<Args extends unknown[], Response>(api: API<Args, Response>, ...args: Args): Promise<Response> {
    return this.callInto(undefined, api, ...args)
  }

  callInto<Args extends unknown[], Response>(
    room: Room | undefined,
    api: API<Args, Response>,
    ...args: Args
  ): Promise<Response> {
    return this.#whenReady((connection) =>
      connection.call(api, args, room).catch((error: unknown) => {
        if (error instanceof ResponseError) return error.response
        throw error
      }),
    )
  }

  fetchesById(): Promise<boolean> {
    return this.#whenReady(async (_, fetchVersion) => fetchVersion >= fetchById.version)
  }

  close(): void {
    this.#session?.connection.close()
  }

  async #whenReady<T>(use: (connection: Connection, fetchVersion: number) => Promise<T>): Promise<T> {
    let session: Session | undefined
    try {
      session = this.#session = this.#session?.connection.isOpen ? this.#session : this.#connect()
      this.#logInIfDue(session)
      return await use(session.connection, await session.fetchVersion)
    } catch (error) {
      session?.connection.close()
      throw connectionError(error, this.#address, this.#credentials)
    }
  }

  #connect(): Session {
    const options = { clientId: this.#clientId, timeoutMs: this.#timeoutMs, tls: this.#credentials.tls }
    const connection = new Connection(this.#address, options)
    return { connection, fetchVersion: this.#fetchVersionOf(connection), logInAtMs: 0 }
  }

  async #fetchVersionOf(connection: Connection): Promise<number> {
    const { apiKeys } = await connection.call(apiVersionsV1.api, [CLIENT_ID, '1'])
    const fetchVersion = apiKeys.find(({ apiKey }) => apiKey === fetchByName.key)?.maxVersion ?? 0
    if (fetchVersion >= fetchByName.version) return fetchVersion
    throw new CupelError('source-denied', `Kafka broker ${this.#address} is too old`, {
      hint: 'Cupel needs the protocol of Kafka 2.8 or later.',
    })
  }

  /** A broker takes no other request during a login, so later calls wait for it. */
  #logInIfDue(session: Session): void {
    const { sasl } = this.#credentials
    if (!sasl || performance.now() < session.logInAtMs) return
    session.logInAtMs = Infinity
    session.fetchVersion = session.fetchVersion.then(async (version) => {
      session.logInAtMs = await logIn(session.connection, sasl)
      return version
    })
  }
}

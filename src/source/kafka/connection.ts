/**
 * Carries the library's requests. Its own connection takes a reply 64 KiB at a time, each piece in new memory, and
 * joining those costs more than all the rest of reading. This one has the socket read straight into the caller's buffer.
 */
import { connect, isIP, type Socket } from 'node:net'
import { connect as connectTls, type ConnectionOptions as TlsOptions } from 'node:tls'
import type { API, Connection as Carrier } from '@platformatic/kafka'
import { parseBroker, Reader, Writer } from './library.ts'

const CONNECT_TIMEOUT_MS = 5000
/** A reply's length, and its request's number. */
const HEADER_BYTES = 8
/** How a TLS alert begins. */
const TLS_ALERT = 0x1503

/** Gives a buffer of at least that many bytes. */
export type Room = (bytes: number) => Buffer

export interface ConnectionOptions {
  clientId: string
  /** For each request. */
  timeoutMs: number
  tls: TlsOptions | undefined
}

interface Request {
  id: number
  room: Room
  timer: NodeJS.Timeout
  resolve(body: Buffer): void
  reject(error: Error): void
}

export class Connection {
  readonly #socket: Socket
  readonly #options: ConnectionOptions
  /** A broker answers in order. */
  readonly #unanswered: Request[] = []
  readonly #header = Buffer.alloc(HEADER_BYTES)
  /** The header, or the body that follows it. */
  #incoming: Buffer = this.#header
  #filled = 0
  #lastId = 0
  #failure: Error | undefined

  /** Requests can be made at once. They fail if the connection does. */
  constructor(address: string, options: ConnectionOptions) {
    const { host, port } = parseBroker(address)
    const { tls } = options
    const onread = {
      buffer: () => this.#incoming.subarray(this.#filled),
      callback: (bytes: number) => (this.#take(bytes), true),
    }
    const target = { host, port, onread }
    this.#options = options
    this.#socket = tls
      ? connectTls({ ...target, ...tls, servername: tls.servername ?? (isIP(host) ? undefined : host) })
      : connect(target)
    const timer = setTimeout(() => this.#fail(new Error('Connecting timed out')), CONNECT_TIMEOUT_MS)
    this.#socket
      .setNoDelay()
      .once(tls ? 'secureConnect' : 'connect', () => clearTimeout(timer))
      .on('error', (error) => this.#fail(error))
      .once('close', () => (clearTimeout(timer), this.close()))
  }

  get isOpen(): boolean {
    return this.#failure === undefined
  }

  /** The response may point into the buffer that `room` gave. */
  call<Args extends unknown[], Response>(
    api: API<Args, Response>,
    args: Args,
    room: Room = Buffer.allocUnsafeSlow,
  ): Promise<Response> {
    const send: Carrier['send'] = (key, version, createBody, parse, hasTags, replyHasTags, done) => {
      const id = (this.#lastId = (this.#lastId + 1) & 0x7fffffff)
      const frame = Writer.create().appendInt16(key).appendInt16(version).appendInt32(id)
      frame.appendString(this.#options.clientId, false)
      if (hasTags) frame.appendTaggedFields()
      this.#exchange(id, frame.appendFrom(createBody() as Writer).prependLength().buffer, room)
        .then((body) => parse(id, key, version, Reader.from(body.subarray(Number(replyHasTags)))))
        .then((response) => done(null, response), done)
    }
    return api.async({ send } as Carrier, ...args)
  }

  close(): void {
    this.#fail(new Error('Connection closed'))
  }

  #exchange(id: number, frame: Buffer, room: Room): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure
      const timer = setTimeout(() => this.#fail(new Error('Request timed out')), this.#options.timeoutMs)
      this.#unanswered.push({ id, room, timer, resolve, reject })
      this.#socket.write(frame)
    })
  }

  #take(bytes: number): void {
    const [header, request] = [this.#header, this.#unanswered[0]]
    this.#filled += bytes
    if (header.readUInt16BE() === TLS_ALERT) return this.#fail(new Error('Broker requires TLS'))
    if (this.#filled < this.#incoming.length) return
    this.#filled = 0
    if (this.#incoming === header) {
      const length = header.readInt32BE() - 4
      if (header.readInt32BE(4) !== request?.id || length <= 0) return this.#fail(new Error('Not a reply of Kafka'))
      this.#incoming = request.room(length).subarray(0, length)
      return
    }
    clearTimeout(request!.timer)
    this.#unanswered.shift()!.resolve(this.#incoming)
    this.#incoming = header
  }

  #fail(error: Error): void {
    this.#failure ??= error
    this.#socket.destroy()
    for (const { timer, reject } of this.#unanswered.splice(0)) {
      clearTimeout(timer)
      reject(this.#failure)
    }
  }
}

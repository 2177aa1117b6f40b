import type { Room } from './connection.ts'

/** Buffers for replies, used again and again: fresh ones would cost a page fault every 4 KB. */
export class FetchBuffers {
  readonly #usualBytes: number
  readonly #spares: Buffer[] = []

  constructor(usualBytes: number) {
    this.#usualBytes = usualBytes
  }

  /** Room for one reply, which is valid until the loan is disposed of. An outsize one gets a buffer of its own. */
  lend(): { room: Room } & Disposable {
    let lent: Buffer | undefined
    return {
      room: (bytes) =>
        bytes > this.#usualBytes
          ? Buffer.allocUnsafeSlow(bytes)
          : (lent = this.#spares.pop() ?? Buffer.allocUnsafeSlow(this.#usualBytes)),
      [Symbol.dispose]: () => void (lent && this.#spares.push(lent)),
    }
  }
}

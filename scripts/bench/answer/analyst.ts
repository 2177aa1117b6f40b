// Asks a stock DuckDB for a sum over the whole table whenever it has a new version.
import { readFile, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { startReader, type Reader } from '../../stack/readers.ts'
import { PARTITIONS } from './traffic.ts'

export const PATIENCE_MS = 60_000
const POLL_MS = 10
const QUERY = `SELECT sum(items)::BIGINT AS updates, count(*) AS n FROM t GROUP BY order_id % ${PARTITIONS} ORDER BY order_id % ${PARTITIONS}`

export interface Answer {
  committedMs: number
  askedMs: number
  answeredMs: number
  rows: number
  /** How many of each partition's updates it includes. */
  updates: number[]
}

export class Analyst implements AsyncDisposable {
  readonly answers: Answer[] = []
  readonly #reader: Reader
  readonly #folder: string
  #version = ''

  static async open(table: string): Promise<Analyst> {
    return new Analyst(await startReader('duckdb'), join(table, 'metadata'))
  }

  private constructor(reader: Reader, folder: string) {
    this.#reader = reader
    this.#folder = folder
  }

  /** Resolves to false if a query or a new version takes longer than `patienceMs`. */
  async askUntil(isEnough: (answer: Answer) => boolean, patienceMs = PATIENCE_MS): Promise<boolean> {
    while (this.answers.length === 0 || !isEnough(this.answers.at(-1)!)) {
      const signal = AbortSignal.timeout(patienceMs)
      const answer = await Promise.race([this.#ask(signal), sleep(patienceMs, undefined, { ref: false })])
      if (!answer) return false
      this.answers.push(answer)
    }
    return true
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#reader.stop()
  }

  async #ask(signal: AbortSignal): Promise<Answer | undefined> {
    const hint = (): Promise<string> => readFile(join(this.#folder, 'version-hint.text'), 'utf8').catch(() => '')
    let version
    while (!(version = await hint()) || version === this.#version)
      if (await sleep(POLL_MS, signal.aborted)) return undefined
    this.#version = version
    const table = join(this.#folder, `v${Number(version)}.metadata.json`)
    const [{ mtimeMs: committedMs }, askedMs] = [await stat(table), Date.now()]
    const sums = await this.#reader.call('sql', { table, query: QUERY })
    const rows = sums.reduce((sum, { n }) => sum + Number(n), 0)
    return { committedMs, askedMs, answeredMs: Date.now(), rows, updates: sums.map(({ updates }) => Number(updates)) }
  }
}

import { Appender } from '../bronze/appender.ts'
import { FileWriter } from '../bronze/file-writer.ts'
import { isUrl } from '../config/lake-options.ts'
import type { Config } from '../config/options.ts'
import { optionsOf } from '../config/table-options.ts'
import { CupelError, hasCode } from '../errors.ts'
import type { Log } from '../log.ts'
import { yamlName } from '../silver/contract.ts'
import type { Source, Stream, StreamPosition } from '../source/source.ts'
import { Lake, type OpenOptions } from '../table/lake.ts'
import { Races } from '../table/races.ts'
import { keyOf, Pass } from './ingest-pass.ts'
import { screenOf } from './personal/screen.ts'
import { PROGRESS_INTERVAL_MS } from './report.ts'
import { Share, WHOLE, type Assignment } from './share.ts'
import { tableNameFor } from './table-names.ts'

/** Over all tables. At this size the largest table's records are written out. Each file costs 10 ms to plan. */
const MAX_PENDING_BYTES = 32 << 20
/** Under a backlog, this much is committed without waiting for the interval. */
const COMMIT_BYTES = 128 << 20

/** With this many still to read, CPU counts for more than bytes on disk. */
const HURRIED_RECORDS = 100_000

export type IngestEvent =
  /** The first event. Topics that the new assignment lacks are no longer read. */
  | { type: 'assignment'; assignment: Assignment }
  /** Reading starts, or starts again. Unless `isKnown`, the table has just been loaded. */
  | { type: 'table'; name: string; topic: string; records: number; isKnown: boolean }
  /** The topic is left unread. */
  | { type: 'refused'; topic: string; reason: string; hint: string | undefined }
  | { type: 'commit'; name: string; added: number; records: number }
  /** What the source still has, also by topic if it can tell, and the records of each table with uncommitted ones. */
  | { type: 'progress'; backlog: number; backlogs: Map<string, number> | undefined; records: Map<string, number> }

/** Fills Bronze until it is aborted or its source ends. */
export type Ingester = (onEvent: (event: IngestEvent) => void, signal: AbortSignal) => Promise<void>

/** How a worker shares the topics with others. */
export interface Teamwork extends Pick<OpenOptions, 'onOutage'> {
  /** Tells of each assignment until it is disposed of. */
  join(lake: Lake, onAssignment: (assignment: Assignment) => void): Promise<AsyncDisposable>
}

export function ingestFrom(
  openSource: () => Promise<Source>,
  config: Config,
  untilIdle: boolean,
  log: Log,
  teamwork?: Teamwork,
): Ingester {
  return async (onEvent, signal) => {
    const waitUntil = untilIdle ? undefined : signal
    const lake = await Lake.open(config, { log, waitUntil, onOutage: teamwork?.onOutage, isWorker: true })
    if (isUrl(config.warehouse)) await lake.probe()
    await using ingest = new Ingest(lake, config, log, onEvent)
    await using _ = await teamwork?.join(lake, (assignment) => ingest.assign(assignment))
    if (!teamwork) ingest.assign(WHOLE)
    while (!signal.aborted) {
      const source = await openSource()
      if (await ingest.pass(source, untilIdle, signal).finally(() => source.close())) return
    }
  }
}

/** Moves records from a source into Bronze, from the positions stored there. */
class Ingest implements AsyncDisposable {
  /** By table name. They outlast a pass, so a table that moves or fails costs the others nothing but a fetch. */
  readonly #appenders = new Map<string, Appender>()
  readonly #lake: Lake
  readonly #config: Config
  readonly #log: Log
  readonly #onEvent: (event: IngestEvent) => void
  readonly #share: Share
  /** The tables that have refused a commit, as one does that someone has upgraded. Their topics are left unread. */
  readonly #unwritable = new Map<string, CupelError>()
  readonly #races = new Races()
  readonly #writer: FileWriter
  #pass: Pass | undefined
  #committing: Promise<void> | undefined
  #pendingBytes = 0
  #uncommittedBytes = 0
  /** It grows from nothing, so that Silver has work from the start. */
  #commitBytes = 0

  constructor(lake: Lake, config: Config, log: Log, onEvent: (event: IngestEvent) => void) {
    this.#lake = lake
    this.#config = config
    this.#log = log
    this.#onEvent = onEvent
    this.#share = new Share(config)
    this.#writer = new FileWriter(lake)
  }

  assign(assignment: Assignment): void {
    if (!this.#share.take(assignment)) return
    this.#onEvent({ type: 'assignment', assignment })
    this.#pass?.interruption.abort()
  }

  /** Reads until the assignment changes, a commit loses a race or the reading ends, in which case it returns true. */
  async pass(source: Source, untilIdle: boolean, stop: AbortSignal): Promise<boolean> {
    const pass = (this.#pass = new Pass(source))
    const timer = setInterval(() => this.#startCommit(pass), this.#config.commit_interval)
    using _ = setInterval(() => this.#reportProgress(source), PROGRESS_INTERVAL_MS)
    try {
      await this.#read(pass, untilIdle, AbortSignal.any([stop, pass.interruption.signal]))
    } finally {
      clearInterval(timer)
      await this.#committing
      for (const name of this.#appenders.keys()) if (!this.#share.readsInto(name)) this.#drop(name)
      this.#startCommit(pass)
      await this.#committing
      this.#reportProgress()
    }
    if (pass.failure) throw pass.failure
    return !pass.interruption.signal.aborted
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#writer.close()
  }

  #reportProgress(source?: Source): void {
    const records = new Map<string, number>()
    for (const [name, each] of this.#appenders)
      if (each.records > each.committed.records) records.set(name, each.records)
    this.#onEvent({ type: 'progress', backlog: source?.backlog() ?? 0, backlogs: source?.backlogs?.(), records })
  }

  async #read(pass: Pass, untilIdle: boolean, signal: AbortSignal): Promise<void> {
    const startAt = (stream: Stream): Promise<StreamPosition | undefined> => this.#startAt(pass, stream)
    for await (const event of pass.source.read({ startAt, untilIdle, signal })) {
      if (event.type === 'trouble') {
        this.#log.error({ code: event.error.code, hint: event.error.hint }, event.error.message)
        continue
      }
      const { appender } = pass.streams.get(keyOf(event.stream))!
      await appender.inspect(event)
      if (pass.interruption.signal.aborted) return
      const before = appender.pendingBytes
      appender.accept(event)
      this.#pendingBytes += appender.pendingBytes - before
      if (this.#pendingBytes >= MAX_PENDING_BYTES) await this.#makeRoom(pass, untilIdle)
    }
  }

  async #makeRoom(pass: Pass, untilIdle: boolean): Promise<void> {
    const largest = [...this.#appenders.values()].reduce((a, b) => (b.pendingBytes > a.pendingBytes ? b : a))
    this.#pendingBytes -= largest.pendingBytes
    this.#uncommittedBytes += largest.pendingBytes
    const isHurried = pass.source.backlog() > HURRIED_RECORDS
    largest.flush(isHurried)
    await this.#writer.ready()
    // A run that is about to end would leave all of a large last commit to one core.
    if (this.#uncommittedBytes < this.#commitBytes && (isHurried || !untilIdle)) return
    this.#commitBytes = Math.min(COMMIT_BYTES, this.#commitBytes + MAX_PENDING_BYTES / 2)
    await this.#committing
    this.#startCommit(pass)
  }

  #startCommit(pass: Pass): void {
    if (this.#committing || pass.failure) return
    this.#pendingBytes = this.#uncommittedBytes = 0
    const streams = Map.groupBy(pass.streams.values(), ({ name }) => name)
    const commits = [...this.#appenders].map(([name, appender]) =>
      this.#commit(name, appender).then(
        (isNews) => isNews && streams.get(name)?.forEach(({ stream }) => pass.acknowledge(stream, appender)),
        (error: unknown) => this.#fail(pass, name, error),
      ),
    )
    this.#committing = Promise.all(commits).then(() => (this.#committing = undefined))
  }

  /** Returns whether there was anything to commit. */
  async #commit(name: string, appender: Appender): Promise<boolean> {
    const before = appender.committed
    await appender.commit()
    const { records } = appender.committed
    if (appender.committed === before) return false
    this.#onEvent({ type: 'commit', name, added: records - before.records, records })
    return true
  }

  #fail(pass: Pass, name: string, error: unknown): void {
    this.#drop(name)
    pass.interruption.abort()
    if (hasCode(error, 'unsupported-table')) this.#unwritable.set(name, error)
    else if (!this.#races.isLost(error)) pass.failure ??= error
    else if (this.#share.has(name)) {
      this.#log.warn({ hint: error.hint }, `${error.message}. Reading on from where the table is now`)
    }
  }

  /** What it has not committed is read again, by whoever has the table next. */
  #drop(name: string): void {
    this.#appenders.get(name)?.abandon()
    this.#appenders.delete(name)
  }

  async #startAt(pass: Pass, stream: Stream): Promise<StreamPosition | undefined> {
    const name = tableNameFor(stream.topic, this.#config.tables)
    if (!this.#share.reads(stream.topic)) return undefined
    try {
      const appender = await pass.inTurn(name, () => this.#appenderFor(pass, name, stream.topic))
      pass.streams.set(keyOf(stream), { stream, name, appender })
      return appender.startAt(stream)
    } catch (error) {
      if (!(error instanceof CupelError) || error.code === 'storage' || error.code === 'catalog') throw error
      this.#onEvent({ type: 'refused', topic: stream.topic, reason: error.message, hint: error.hint })
      return undefined
    }
  }

  async #appenderFor(pass: Pass, name: string, topic: string): Promise<Appender> {
    const taken = (table: string, owner: string): CupelError =>
      new CupelError('config', `its table would be ${name}, but table ${table} belongs to ${owner}`, {
        hint: `Give it a name, then start again: tables: { ${yamlName(topic.replaceAll(/\W+/g, '_'))}: { topic: ${JSON.stringify(topic)} } }`,
      })
    const configured = optionsOf(this.#config.tables, name).topic
    if (configured !== undefined && configured !== topic) throw taken(name, `topic ${configured}`)

    if (this.#unwritable.has(name)) throw this.#unwritable.get(name)
    let appender = this.#appenders.get(name)
    if (!appender) {
      // SQL does not tell names apart by case, and nor do some file systems.
      const names = [...this.#appenders.keys(), ...(await (pass.tables ??= this.#lake.list('bronze')))]
      const twin = names.find((other) => other !== name && other.toLowerCase() === name.toLowerCase())
      if (twin) throw taken(twin, 'another topic')
      appender = await Appender.open(this.#lake, this.#writer, name, topic, (table) =>
        screenOf(this.#lake, this.#config, table),
      )
    }
    if (appender.committed.topic !== topic && configured === undefined)
      throw taken(name, `topic ${appender.committed.topic}`)
    const isKnown = this.#appenders.has(name)
    this.#onEvent({ type: 'table', name, topic, records: appender.committed.records, isKnown })
    this.#appenders.set(name, appender)
    return appender
  }
}

import { CupelError } from '../../errors.ts'
import type { Log } from '../../log.ts'
import type { SourceEvent } from '../source.ts'
import type { Cluster, TopicMetadata } from './cluster.ts'
import type { Cursor } from './cursor.ts'
import { failAgain, type Failure } from './failure.ts'
import { FetchBuffers } from './fetch-buffers.ts'
import type { Subscription } from './subscription.ts'

const REFRESH_MS = 2000
const HURRIED_REFRESH_MS = 250
const TICK_MS = 100
const REPEAT_TROUBLE_MS = 60_000

/** All fetches in flight share this much, so memory does not grow with the number of partitions or brokers. */
const READ_AHEAD_BYTES = 32 << 20
/** A fetch costs both sides about a millisecond, whatever its size. A larger one only falls out of the CPU's cache. */
const FETCH_BYTES = 4 << 20
/** What a reply may hold besides its records. */
const HEADERS_BYTES = 1 << 20
/** A trickle is gathered for a moment, or each record would cost a round trip. */
const GATHER = { waitMs: 200, minBytes: 64 << 10 }

const METADATA = 'metadata'

/** What to do with a reply. Steps run one at a time, and only they change the reader's state. */
type Step = () => AsyncIterable<SourceEvent> | Iterable<SourceEvent>
type OnFailure = (error: CupelError, tookMs: number) => void

/** One pass of reading: it keeps a request in flight to each leader, and turns the replies into events. */
export class Reader {
  readonly #cluster: Cluster
  readonly #subscription: Subscription
  readonly #untilIdle: boolean
  readonly #log: Log
  readonly #buffers = new FetchBuffers(FETCH_BYTES + HEADERS_BYTES)
  /** The leaders, and `METADATA`, whose last request is unanswered or whose reply has not had its turn. */
  readonly #busy = new Set<string>()
  readonly #replies: { from: string; step: Step }[] = []
  readonly #reportedAtMs = new Map<string, number>()
  #wake = (): void => {}
  #refreshedAtMs: number | undefined
  #failure: Failure | undefined

  constructor(cluster: Cluster, subscription: Subscription, untilIdle: boolean, log: Log) {
    this.#log = log
    this.#cluster = cluster
    this.#subscription = subscription
    this.#untilIdle = untilIdle
  }

  async *events(signal: AbortSignal): AsyncGenerator<SourceEvent> {
    while (!signal.aborted) {
      this.#sendRequests()
      if (this.#replies.length === 0) await this.#nextReplyOrTick()
      const reply = this.#replies.shift()
      if (reply) {
        this.#busy.delete(reply.from)
        yield* reply.step()
      }
      yield* this.#subscription.caughtUp()
      yield* this.#troubles()
      if (this.#untilIdle && this.#refreshedAtMs !== undefined && this.#unfinished().length === 0) return
    }
  }

  async #nextReplyOrTick(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    const timer = setTimeout(resolve, TICK_MS)
    this.#wake = resolve
    await promise
    clearTimeout(timer)
  }

  #unfinished(): Cursor[] {
    return [...this.#subscription.cursors].filter(({ atEnd }) => !(atEnd && this.#untilIdle))
  }

  #sendRequests(): void {
    const nowMs = performance.now()
    const cursors = this.#unfinished()
    // A partition that has just failed has most likely moved.
    const hurry = cursors.some(({ failure }) => failure?.lasting === false)
    const refreshAtMs = (this.#refreshedAtMs ?? -Infinity) + (hurry ? HURRIED_REFRESH_MS : REFRESH_MS)
    if (!this.#busy.has(METADATA) && nowMs >= (this.#failure?.retryAtMs ?? refreshAtMs)) this.#refresh()

    const due = cursors.filter(({ failure }) => nowMs >= (failure?.retryAtMs ?? 0))
    const byLeader = Map.groupBy(due, ({ leader }) => leader)
    for (const [leader, led] of byLeader) {
      if (leader === undefined || this.#busy.has(leader)) continue
      const lost = led.filter(({ located }) => !located)
      if (lost.length > 0) this.#locate(leader, lost)
      else this.#fetch(leader, led, Math.min(FETCH_BYTES, Math.floor(READ_AHEAD_BYTES / byLeader.size)))
    }
  }

  /** Queues the step that `request` leads to, or else `failed`. */
  #send(to: string, request: Promise<Step>, failed: OnFailure): void {
    this.#busy.add(to)
    const startedMs = performance.now()
    const failureStep = (error: unknown): Step => {
      const tookMs = performance.now() - startedMs
      return () => {
        if (!(error instanceof CupelError)) throw error
        failed(error, tookMs)
        return []
      }
    }
    void request.catch(failureStep).then((step) => {
      this.#replies.push({ from: to, step })
      this.#wake()
    })
  }

  #refresh(): void {
    const request = this.#cluster.topics().then((topics) => () => this.#update(topics, []))
    this.#send(METADATA, request, (error, tookMs) => {
      // A cluster that has never answered is not in the middle of an election: no need for patience.
      this.#failure = failAgain(this.#failure, error, this.#refreshedAtMs === undefined ? Infinity : tookMs)
    })
  }

  async *#update(topics: TopicMetadata[], afterwards: Iterable<SourceEvent>): AsyncGenerator<SourceEvent> {
    await this.#subscription.update(topics)
    this.#refreshedAtMs = performance.now()
    this.#failure = undefined
    yield* afterwards
  }

  #locate(leader: string, cursors: Cursor[]): void {
    const stillWanted = this.#guard(leader, cursors)
    const stopAtEnd = this.#untilIdle
    const request = this.#cluster.offsetRanges(leader, cursors).then(async (ranges) => {
      const shortened = new Set(
        cursors.filter(({ nextOffset }, i) => nextOffset < ranges[i]!.start).map(({ stream }) => stream.topic),
      )
      const compacted = new Set<string>()
      for (const topic of shortened) {
        if (!(await this.#cluster.isOnlyCompacted(leader, topic))) continue
        compacted.add(topic)
        const hint = 'If its cleanup.policy once included delete, rows may be missing: ask Debezium for a snapshot.'
        this.#log.warn(
          { topic, hint },
          `Topic ${topic} lacks its first offsets, and counts as whole since it is only compacted`,
        )
      }
      // Offsets are listed by name, so only a later look at the ids proves that they are not a recreated topic's.
      const topics = await this.#cluster.topics()
      function* locateAll(): Generator<SourceEvent> {
        for (const [i, range] of ranges.entries()) {
          if (!stillWanted(i)) continue
          if (range.errorCode === 0)
            yield* cursors[i]!.locate(range, stopAtEnd, compacted.has(cursors[i]!.stream.topic))
          else cursors[i]!.refused(range.errorCode)
        }
      }
      return () => this.#update(topics, locateAll())
    })
    this.#send(leader, request, failAll(cursors, stillWanted))
  }

  #fetch(leader: string, cursors: Cursor[], maxBytes: number): void {
    cursors.sort((a, b) => a.servedAtMs - b.servedAtMs)
    const stillWanted = this.#guard(leader, cursors)
    const minBytes = cursors.every(({ atEnd }) => atEnd) ? GATHER.minBytes : 1
    const limits = { waitMs: GATHER.waitMs, minBytes, maxBytes }
    const loan = this.#buffers.lend()
    const request = this.#cluster.fetch(leader, cursors, limits, loan.room).then((results) => () => {
      const deliveries = results.flatMap((result, i) => (result && stillWanted(i) ? [cursors[i]!.take(result)] : []))
      // The broker prepares the next fetch while this one is consumed.
      this.#sendRequests()
      return handOut(deliveries, loan)
    })
    this.#send(leader, request, failAll(cursors, stillWanted))
  }

  /** A reply is void for a partition that has since been deleted, got another leader or changed its position. */
  #guard(leader: string, cursors: Cursor[]): (index: number) => boolean {
    const offsets = cursors.map(({ nextOffset }) => nextOffset)
    return (index) => {
      const cursor = cursors[index]!
      return this.#subscription.cursors.has(cursor) && cursor.leader === leader && cursor.nextOffset === offsets[index]
    }
  }

  *#troubles(): Generator<SourceEvent> {
    const nowMs = performance.now()
    const failures = this.#unfinished().map(({ failure }) => failure)
    // Under untilIdle a partition's error ends the run, so it waits until the healthy partitions have been read.
    const othersGoOn = this.#untilIdle && failures.includes(undefined)
    const due = [this.#failure, ...(othersGoOn ? [] : failures)].flatMap((failure) =>
      failure?.lasting ? [failure.error] : [],
    )
    for (const error of [...due, ...this.#subscription.unmatched]) {
      if (this.#untilIdle) throw error
      const key = `${error.code} ${JSON.stringify(error.context)}`
      if (nowMs < (this.#reportedAtMs.get(key) ?? -Infinity) + REPEAT_TROUBLE_MS) continue
      this.#reportedAtMs.set(key, nowMs)
      yield { type: 'trouble', error }
    }
  }
}

function failAll(cursors: Cursor[], stillWanted: (index: number) => boolean): OnFailure {
  return (error, tookMs) => cursors.filter((_, i) => stillWanted(i)).forEach((cursor) => cursor.fail(error, tookMs))
}

function* handOut(deliveries: Iterable<SourceEvent>[], loan: Disposable): Generator<SourceEvent> {
  using _ = loan
  for (const events of deliveries) yield* events
}

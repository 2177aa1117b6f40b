import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../../errors.ts'
import type { Log } from '../../log.ts'
import type { Cluster } from './cluster.ts'
import { errorName } from './diagnose.ts'
import { Group, refusalOf, type Seat } from './group.ts'
import { offsetCommitV8 } from './library.ts'

const FIRST_RETRY_MS = 100
const MAX_RETRY_MS = 30_000
const CLOSE_TIMEOUT_MS = 3000
/** Kafka forgets the offsets of a group without members some days after they were last committed. */
const RENEW_MS = 3_600_000

/** Copies the lake's offsets to a consumer group, in the background, for lag tools. */
export class GroupMirror {
  readonly #cluster: Cluster
  readonly #group: Group
  readonly #seat: () => Seat
  readonly #log: Log
  readonly #offsets = new Map<string, Record<number, number>>()
  readonly #closed = new AbortController()
  readonly #renewal = setInterval(() => this.#schedule(this.#offsets.keys()), RENEW_MS).unref()
  readonly #unsent = new Set<string>()
  #sending: Promise<void> | undefined
  /** Kafka takes offsets from outside only while the group has no members. */
  #isShutOut = false

  constructor(cluster: Cluster, group: string, seat: () => Seat, log: Log) {
    this.#cluster = cluster
    this.#group = new Group(cluster, group)
    this.#seat = seat
    this.#log = log
  }

  record(topic: string, offsets: Record<number, number>): void {
    if (Object.keys(offsets).length === 0) return
    this.#offsets.set(topic, { ...offsets })
    this.#schedule([topic])
  }

  async close(): Promise<void> {
    clearInterval(this.#renewal)
    if (this.#sending && !this.#isShutOut) await Promise.race([this.#sending, this.#pause(CLOSE_TIMEOUT_MS)])
    this.#closed.abort()
    this.#cluster.close()
  }

  #schedule(topics: Iterable<string>): void {
    for (const topic of topics) this.#unsent.add(topic)
    if (this.#unsent.size > 0 && !this.#closed.signal.aborted) this.#sending ??= this.#sendUntilDone()
  }

  async #sendUntilDone(): Promise<void> {
    let delayMs = FIRST_RETRY_MS
    let warned = false
    while (this.#unsent.size > 0 && !this.#closed.signal.aborted) {
      const topics = [...this.#unsent]
      this.#unsent.clear()
      try {
        await this.#commit(topics)
        this.#isShutOut = false
      } catch (error) {
        for (const topic of topics) this.#unsent.add(topic)
        this.#isShutOut = refusalOf(error) === 'UNKNOWN_MEMBER_ID'
        // The first attempts often fail only because Kafka is still creating its offsets topic.
        if (delayMs > CLOSE_TIMEOUT_MS && !warned && !this.#isShutOut) {
          warned = true
          const hint = "Lag tools will be wrong. Cupel's user needs Read on the group."
          this.#log.warn({ hint }, `cannot show progress in consumer group ${this.#group.id}: ${messageOf(error)}`)
        }
        await this.#pause(delayMs)
        delayMs = Math.min(delayMs * 1.5, MAX_RETRY_MS)
      }
    }
    this.#sending = undefined
  }

  async #commit(topics: string[]): Promise<void> {
    const request = topics.map((name) => ({
      name,
      partitions: Object.entries(this.#offsets.get(name)!).map(([partition, offset]) => ({
        partitionIndex: Number(partition),
        committedOffset: BigInt(offset),
        committedLeaderEpoch: -1,
        committedMetadata: null,
      })),
    }))
    const { generation, memberId } = this.#seat()
    await this.#group.call(offsetCommitV8.api, [this.#group.id, generation, memberId, null, request], (reply) =>
      reply.topics
        .flatMap(({ partitions }) => partitions.map(({ errorCode }) => errorCode))
        // A deleted topic has no lag to show.
        .filter((code) => errorName(code) !== 'UNKNOWN_TOPIC_OR_PARTITION'),
    )
  }

  #pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.#closed.signal }).catch(() => {})
  }
}

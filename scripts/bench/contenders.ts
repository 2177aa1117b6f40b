import { join } from 'node:path'
import { run } from '../stack/processes.ts'
import type { Topic } from './topic.ts'
import type { Totals } from './workload.ts'

export interface Cost {
  seconds: number
  cpuSeconds: number
  peakBytes: number
}

/** One timed job, and the tables that it left. */
export interface Lap extends Partial<Cost> {
  job: string
  seconds: number
  /** As an engine reads them that did not write them. */
  totals: Totals
  /** Of the files that the current snapshots use. */
  bronzeBytes: number
  silverBytes: number
}

export type Command = [program: string, args: string[]]

export interface Contender {
  name: string
  /** How many runs it gets to leave the right result. */
  attempts: number
  /** Builds `bronze.orders` and `silver.orders`, and may go on with them. `dir` is an empty folder. */
  run(topic: Topic, dir: string): AsyncIterable<Lap>
}

export async function measure(command: string, args: string[]): Promise<{ cost: Cost; lastLine?: string }> {
  const output = await run('python3', [join(import.meta.dirname, 'measure.py'), command, ...args])
  const lines = output.split('\n').filter(Boolean)
  return { cost: JSON.parse(lines.at(-1)!), lastLine: lines.at(-2) }
}

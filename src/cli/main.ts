import { setFlagsFromString } from 'node:v8'
import { CommanderError } from 'commander'
import { CupelError, messageOf } from '../errors.ts'
import { program } from './program.ts'
import { printable } from './terminal.ts'

// V8 would otherwise collect the whole heap for each 64 MB of buffers that pass through, at a quarter of all the CPU.
setFlagsFromString('--external-memory-accounted-in-global-limit --heap-growing-percent=50')
// Decoding a record takes a hundred small calls, and a tenth less time if V8 may inline more of them.
setFlagsFromString('--max-inlined-bytecode-size=1000 --max-inlined-bytecode-size-cumulative=4000')
setFlagsFromString('--max-inlined-bytecode-size-absolute=20000')

// Each running query holds a thread of libuv's pool, which takes its size at its first use.
process.env['UV_THREADPOOL_SIZE'] ??= '8'

const USAGE_CODES = ['usage', 'config', 'query']

// `cupel query ... | head` closes the pipe early, which is no fault.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE') return
    if (stream === process.stdout) process.stderr.write(`error: cannot write the output: ${error.message}\n`)
    process.exit(1)
  })
}

try {
  await program.parseAsync()
} catch (error) {
  process.exitCode = report(error)
}

/** Prints what went wrong, and returns the exit code. */
function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2
  const known = error instanceof CupelError ? error : undefined
  const hint = known ? known.hint : 'Run it again with --verbose to see where this happened.'
  process.stderr.write(printable(`error: ${messageOf(error)}\n${hint ? `hint: ${hint}\n` : ''}`))
  // Only stacks: the other properties of a library's error may hold its options, and with them a password.
  if (program.opts()['verbose'] && error instanceof Error) process.stderr.write(printable(`${error.stack}\n`))
  return known && USAGE_CODES.includes(known.code) ? 2 : 1
}

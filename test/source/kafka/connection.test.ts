import { once } from 'node:events'
import { createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { createAPI, Writer } from '@platformatic/kafka'
import { expect, onTestFinished, test } from 'vitest'
import { Connection } from '../../../src/source/kafka/connection.ts'
import { FetchBuffers } from '../../../src/source/kafka/fetch-buffers.ts'

const bodyOf = createAPI(
  0,
  0,
  () => Writer.create(),
  (_id, _key, _version, { buffer }) => buffer.buffers[0],
  false,
  false,
)

function reply(id, text) {
  const bytes = Buffer.concat([Buffer.alloc(8), Buffer.from(text)])
  bytes.writeInt32BE(id, bytes.writeInt32BE(text.length + 4))
  return bytes
}

/** The server sends the pieces once it has been asked anything. */
async function connectionTo(pieces, timeoutMs = 60_000) {
  const server = createServer({ noDelay: true }, async (socket) => {
    await once(
      socket.on('error', () => {}),
      'data',
    )
    for (const piece of pieces) await sleep(1, socket.write(piece))
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const connection = new Connection(`127.0.0.1:${server.address().port}`, { clientId: 'test', timeoutMs })
  onTestFinished(() => (connection.close(), void server.close()))
  return connection
}

const TWO = Buffer.concat([reply(1, 'first'), reply(2, 'second')])

test.each([
  ['in one piece', [TWO]],
  ['a byte at a time', [...TWO].map((byte) => Buffer.of(byte))],
])('two replies that come %s reach their requests', async (_, pieces) => {
  const connection = await connectionTo(pieces)
  const bodies = await Promise.all([connection.call(bodyOf, []), connection.call(bodyOf, [])])
  expect(bodies.map(String)).toEqual(['first', 'second'])
})

test.each([
  ['silence', [], 300, /timed out/],
  ['half a reply', [TWO.subarray(0, 10)], 300, /timed out/],
  ["another request's reply", [reply(9, 'first')], 60_000, /Not a reply/],
])('%s fails every request, and the connection', async (_, pieces, timeoutMs, message) => {
  const connection = await connectionTo(pieces, timeoutMs)
  const calls = [connection.call(bodyOf, []), connection.call(bodyOf, [])]
  await Promise.all(calls.map((call) => expect(call).rejects.toThrow(message)))
  expect(connection.isOpen).toBe(false)
  await expect(connection.call(bodyOf, [])).rejects.toThrow(message)
})

test('a buffer is used again only once its loan has ended, and an outsize reply has its own', async () => {
  const connection = await connectionTo([TWO, reply(3, 'third'), reply(4, 'longer than the buffers')])
  const buffers = new FetchBuffers(10)
  const loans = [buffers.lend(), buffers.lend()]
  const later = loans.map(({ room }) => connection.call(bodyOf, [], room))
  const roomAfterFirst = (bytes) => (loans[0][Symbol.dispose](), buffers.lend().room(bytes))
  later.push(connection.call(bodyOf, [], roomAfterFirst), connection.call(bodyOf, [], buffers.lend().room))
  expect((await Promise.all(later)).map(String)).toEqual(['third', 'second', 'third', 'longer than the buffers'])
})

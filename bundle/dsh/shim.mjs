// Offers one harness route to DeepSeek Harness, by relaying JSON lines to one long-lived Python child.
// `harness connect dsh` copies this file into a dsh profile. How to start the child is in the JSON file
// of the same name, not in the row's `config`, which any override replaces whole.
import { spawn } from 'node:child_process'
import { EventEmitter, on } from 'node:events'
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'

export const name = 'harness'
export const inject = ['llm']

export async function apply(ctx, config) {
  const link = JSON.parse(readFileSync(new URL(import.meta.url.replace(/\.mjs([?#].*)?$/, '.json')), 'utf8'))
  let route = { id: config?.provider ?? link.provider, name: link.label }
  let relay
  let count = 0

  function start() {
    const [program, ...args] = [...link.command, ...link.args]
    const child = spawn(program, args, { env: { ...process.env, ...link.env }, windowsHide: true })
    const self = { child, calls: new EventEmitter(), send: line => child.stdin.write(JSON.stringify(line) + '\n') }
    // A child that never got ready would fail the same way again, so only a later death has a retried code.
    let code = 'NOT_INSTALLED'
    let said = ''
    const say = line => {
      said = `${said}\n${line}`.slice(-4000)
      console.error(`harness: ${line}`) // dsh's terminal does not show `ctx.logger`
    }
    child.stdin.on('error', () => {})
    child.on('error', error => say(`${error.message}. If harness has moved, run \`harness connect dsh\` again.`))
    createInterface({ input: child.stderr }).on('line', say)
    child.on('exit', () => setTimeout(() => child.stderr.destroy(), 500).unref()) // its children may hold it
    self.closed = new Promise(resolve => child.on('close', (status, signal) => {
      relay = undefined
      const failure = { code, message: `harness ended (${signal ?? status}): ${said.trim()}` }
      for (const id of self.calls.eventNames()) if (id !== 'error') self.calls.emit(id, [finish('error', failure)])
      resolve()
    }))
    self.ready = new Promise(resolve => createInterface({ input: child.stdout }).on('line', line => {
      let message
      try { message = JSON.parse(line) } catch {} // a start-up banner, or cut by a kill
      if (!message?.id && message?.route === undefined) return
      if (message.id) return self.calls.emit(message.id, message.replies)
      code = 'TRANSPORT'
      route = message.route ?? route
      try { registration.replace([route.id]) } catch (error) { console.error(`harness: ${error.message}`) }
      resolve()
    }))
    self.send({ version: link.version, row: link.row, config: config ?? {} })
    return self
  }

  async function* call(method, params, signal) {
    const { calls, send } = (relay ??= start())
    const id = String(++count)
    let done = false
    try {
      const batches = on(calls, id, { signal })
      send({ id, method, params })
      for await (const [replies] of batches) {
        done = method !== 'stream' || replies.at(-1).type === 'finish'
        yield* replies
        if (done) return
      }
    } catch (error) {
      if (!signal?.aborted) throw error
      yield finish('aborted', { code: 'ABORTED', message: 'the call was cancelled' })
    } finally {
      if (!done) send({ id, method: 'cancel' })
    }
  }

  async function ask(method, params, signal) {
    for await (const { result, reason } of call(method, params, signal)) {
      if (!reason) return result
      throw Object.assign(new Error(reason.failure.message), { code: reason.failure.code, failure: reason.failure })
    }
  }

  // dsh puts a line of text in the place of each file before an adapter sees it, so the files are noted here.
  const withFiles = new Map()
  ctx.on('llm/stream', (request, next) => {
    for (const { id, content } of request.messages) if (content.some(isPdf)) withFiles.set(id, content)
    return next()
  })

  async function withContent(block, signal) {
    try {
      const store = ctx.get('attachments')
      const [type, pieces] = block.type === 'image'
        ? [block.attachment.mediaType, [(await store.readImage(block.attachment, signal)).data]]
        : ['application/pdf', await Array.fromAsync(store.readFileStream(block.attachment, signal))]
      return { ...block, url: `data:${type};base64,${Buffer.concat(pieces).toString('base64')}` }
    } catch (error) {
      if (!signal?.aborted) console.error(`harness: cannot read an attachment: ${error.message}`)
      return block
    }
  }

  async function* stream({ signal, toolHistory, ...request }, readsPdf) {
    const messages = await Promise.all(request.messages.map(async message => {
      const pdfs = (readsPdf && withFiles.get(message.id)?.filter(isPdf)) || []
      const content = await Promise.all([...message.content, ...pdfs].map(block =>
        isPdf(block) || (block.type === 'image' && !block.offloaded) ? withContent(block, signal) : block))
      return { ...message, content }
    }))
    yield* call('stream', { ...request, messages }, signal)
  }

  const resolveModel = async (provider, model, signal) => ({ ...(await ask('describe', { model }, signal)), provider })
  const registration = ctx.llm.registerAdapter([route.id], {
    providerInfo: () => route,
    providerRetryPolicy() {},
    imageRequestPricing() {},
    listModels: async provider => (await ask('models', {})).map(model => ({ ...model, provider })),
    resolveModel,
    async prepareCall(...args) {
      const { readsPdf, ...model } = await resolveModel(...args)
      return { model, stream: request => stream(request, readsPdf) }
    },
  })
  // The child stops its calls and its own children when its input ends, as it also does if dsh is killed.
  ctx.effect(() => () => (relay?.child.stdin.end(), relay?.closed))
  relay = start()
  await Promise.race([relay.ready, relay.closed])
}

// Any other file stays a path, which the model reads with dsh's tools.
const isPdf = ({ type, attachment }) =>
  type === 'file' && /\.pdf$/i.test(attachment.name) && attachment.bytes > 0 && attachment.bytes <= 20e6
const finish = (kind, failure) => ({ type: 'finish', reason: { kind, failure } })

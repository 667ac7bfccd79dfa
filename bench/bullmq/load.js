// Pushes or works a load on BullMQ, step for step as internal/load does in Go.
// BullMQ has no prefetch: it takes the next task in the call that ends the last.
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { FlowProducer, Queue, Worker } from "bullmq";

const now = () => Number(process.hrtime.bigint() / 1000n); // one clock for all processes
const noise = (length) => randomBytes(length).toString("base64").slice(0, length);
const letter = (id, sent, body) => ({ id, sent, to: "ann@example.com", subject: "Your order", body });

function peakMemory() {
  if (process.platform !== "linux") return 0;
  return readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1] * 1024;
}

class Run {
  report = { Waits: [] };
  count = 0;
  failed = new Set();

  constructor(name, spec) {
    const [host, port] = spec.Address.split(":");
    this.spec = spec;
    this.connection = { host, port: Number(port) };
    this.queue = new Queue(name, { connection: this.connection, defaultJobOptions: { removeOnComplete: !spec.Keep } });
    this.body = noise(spec.Bytes - JSON.stringify(letter(10000, 0, "")).length);
    this.ran = new Uint32Array((spec.Tasks >> 5) + 1);
    this.done = new Promise((resolve) => (this.finish = resolve));
  }

  startClocks() {
    this.cpuBefore = process.cpuUsage();
    this.report.Start = now();
  }

  stopClocks() {
    const End = now(), { user, system } = process.cpuUsage(this.cpuBefore);
    Object.assign(this.report, { End, CPU: user + system, Peak: peakMemory() });
    if (this.queue.name === "default") console.log('"timed"');
  }

  async push() {
    const { Tasks, Batch, Paced, Concurrency, Tree } = this.spec;
    const flows = Tree && new FlowProducer({ connection: this.connection });
    const data = (id) => letter(id, Paced ? now() : 0, this.body);
    let next = 0;
    const produce = async () => {
      while (next < Tasks) {
        const first = next, length = Math.min(Batch || 1, Tasks - first);
        next += length;
        if (Paced) await sleep(10 + Math.random() * 20);
        if (Tree) await flows.addBulk(this.trees(first, length, data));
        else if (Batch) await this.queue.addBulk(Array.from({ length }, (_, i) => ({ name: "send-letter", data: data(first + i), opts: this.options(first + i) })));
        else await this.queue.add("send-letter", data(first), this.options(first));
      }
    };
    this.startClocks();
    await Promise.all(Array.from({ length: Concurrency }, produce));
    this.stopClocks();
    if (flows) await flows.close();
    if (!Paced) await this.expectLeft(this.spec.Debounce ? this.debounceKeys() : Tasks);
  }

  debounceKeys() {
    return Math.max(Math.floor(this.spec.Tasks / this.spec.Debounce), 1);
  }

  options(id) {
    const { Delayed, Priorities, Failing, Unique, Debounce } = this.spec;
    if (Delayed) return { delay: 1000 - (id % 500) };
    if (Priorities) return { priority: 1 + (((id * 7919) % 10007) % Priorities) };
    if (Failing) return { attempts: 10 };
    if (Unique) return { deduplication: { id: `letter:${id}` } };
    if (!Debounce) return undefined;
    const hour = 3_600_000;
    return { delay: hour, deduplication: { id: `key${id % this.debounceKeys()}`, ttl: hour, extend: true, replace: true } };
  }

  // In a flow the children run first, and then their parent.
  trees(first, length, data) {
    const task = (id) => ({ name: "send-letter", queueName: this.queue.name, data: data(id), opts: { removeOnComplete: true } });
    const trees = [];
    for (let root = first; root < first + length; root += this.spec.Tree) {
      const size = Math.min(this.spec.Tree, first + length - root);
      trees.push({ ...task(root), children: Array.from({ length: size - 1 }, (_, i) => task(root + 1 + i)) });
    }
    return trees;
  }

  async work() {
    if (this.spec.Running) await this.queue.setGlobalConcurrency(this.spec.Running);
    const job = this.spec.Warm ? new URL("sandbox.js", import.meta.url) : (task) => this.job(task.data);
    this.startClocks();
    const worker = new Worker(this.queue.name, job, {
      connection: this.connection,
      concurrency: this.spec.Concurrency,
    });
    if (this.spec.Warm) worker.on("completed", (_, id) => this.noteRun(id));
    await this.awaitJobs();
    const closed = worker.close();
    while ((await this.queue.getActiveCount()) > 0) await sleep(1);
    this.stopClocks();
    await closed;
    this.report.Ran = Array.from(this.ran);
    await this.expectLeft(0);
    if (this.spec.Keep && (await this.queue.getCompletedCount()) !== this.spec.Tasks) throw new Error("finished tasks are missing");
  }

  async job({ id, sent, body }) {
    if (body.length !== this.body.length) throw new Error(`task ${id} has the wrong body`);
    if (this.spec.Failing && id % 10 === 0 && !this.failed.has(id)) {
      this.failed.add(id);
      throw new Error("fails once");
    }
    if (this.spec.Paced) this.report.Waits[id] = now() - sent;
    if (this.spec.Sleep) await sleep(1 + (((id * 7919) % 10007) % 20));
    this.noteRun(id);
  }

  noteRun(id) {
    const word = id >> 5, bit = 1 << (id & 31);
    if (this.ran[word] & bit) return;
    this.ran[word] |= bit;
    if (++this.count === this.spec.Tasks) this.finish();
  }

  async awaitJobs() {
    if (this.spec.Idle) {
      await sleep(this.spec.Idle / 5e6); // starting is not idling
      this.startClocks();
      return sleep(this.spec.Idle / 1e6);
    }
    if (this.spec.Processes <= 1) return this.done;
    for (let seen = -1; ; await sleep(10)) {
      if (this.count !== seen) seen = this.count;
      else if ((await this.left()) === 0) return;
    }
  }

  left() {
    return this.queue.getJobCountByTypes("waiting", "waiting-children", "delayed", "prioritized", "active", "failed");
  }

  async expectLeft(want) {
    const have = await this.left();
    if (have !== want) throw new Error(`the broker has ${have} tasks, and should have ${want}`);
  }
}

// A span of a second would otherwise go largely to code that is not yet compiled.
async function warmUp(spec) {
  const small = { Tasks: spec.WarmUp, Bytes: 200, Concurrency: 64, Paced: false, Sleep: false, Idle: 0, Processes: 1, Delayed: false, Warm: false, Batch: spec.Tree ? 100 : spec.Batch };
  const run = new Run(`warm-up-${process.pid}`, { ...spec, ...small });
  await run.push();
  if (spec.Work) await run.work();
  await run.queue.close();
}

const spec = JSON.parse(process.argv[2]);
if (spec.WarmUp) await warmUp(spec);
const run = new Run("default", spec);
await run.left();
console.log('"ready"');
await text(process.stdin);
await (spec.Work ? run.work() : run.push());
console.log(JSON.stringify(run.report));
await run.queue.close();

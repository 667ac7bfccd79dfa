// Counts words. Run it with: slmq work texts --warm -- node worker.js
const net = require("node:net");
const readline = require("node:readline");

const socket = new net.Socket({ fd: Number(process.env.SLMQ_FD) });
const send = (reply) => socket.write(JSON.stringify(reply) + "\n");

async function run(task) {
  if (task.job === "total") { // it waits for other tasks of a graph
    return { result: Object.values(task.after).reduce((sum, other) => sum + other.result, 0) };
  }
  if (typeof task.payload !== "string") {
    return { error: "the payload must be a string", bury: true };
  }
  send({ progress: 0.5 });
  return { result: (task.payload.match(word) ?? []).length };
}

const word = /\S+/g; // slow preparations, such as loading a model, go here
send({ ready: true });

const tasks = readline.createInterface({ input: socket });
tasks.on("line", async (line) => {
  const task = JSON.parse(line);
  try {
    send({ id: task.id, ...(await run(task)) });
  } catch (error) {
    send({ id: task.id, error: String(error?.stack ?? error) });
  }
});
tasks.on("close", () => process.exit()); // slmq has ended the input

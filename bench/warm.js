// A warm process that adds the ids of its tasks to a file when it ends.
const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");
const { createInterface } = require("node:readline");

const socket = new Socket({ fd: Number(process.env.SLMQ_FD) });
let ran = "";
createInterface({ input: socket })
  .on("line", (line) => {
    ran += `${JSON.parse(line).payload.id}\n`;
    socket.write('{"result": null}\n');
  })
  .on("close", () => appendFileSync(process.argv[2], ran));
socket.write('{"ready": true}\n');

# Counts words. Run it with: slmq work texts --warm -- python3 worker.py
import json
import os
import re
import traceback

fd = int(os.environ["SLMQ_FD"])
tasks, replies = open(fd, "rb"), open(os.dup(fd), "w")


def send(reply):
    print(json.dumps(reply), file=replies, flush=True)


def run(task):
    if task["job"] == "total":  # it waits for other tasks of a graph
        return {"result": sum(other["result"] for other in task["after"].values())}
    if not isinstance(task.get("payload"), str):
        return {"error": "the payload must be a string", "bury": True}
    send({"progress": 0.5})
    return {"result": len(word.findall(task["payload"]))}


word = re.compile(r"\S+")  # slow preparations, such as loading a model, go here
send({"ready": True})

for line in tasks:  # until slmq ends the input
    task = json.loads(line)
    try:
        send({"id": task["id"], **run(task)})
    except Exception:
        send({"id": task["id"], "error": traceback.format_exc()})

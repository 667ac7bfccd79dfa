# A warm process for tests. It runs its argument as code before it is ready, and then each payload
# that is a string. Code that sets no reply is answered with the process's id.
import json, os, signal, socket, subprocess, sys, time

connection = socket.socket(fileno=int(os.environ["SLMQ_FD"]))
raw = connection.sendall


def send(reply):
    raw(json.dumps(reply).encode() + b"\n")


def note(name):
    with open(name, "a") as file:
        print(os.getpid(), file=file)


def gate(name):
    while not os.path.exists(name):
        time.sleep(0.01)


os.chdir(sys.argv[1])
note("started")
exec(sys.argv[2])
send({"ready": True})
for line in connection.makefile("rb"):
    task = json.loads(line)
    reply = {"result": os.getpid()}
    exec(task["payload"] if isinstance(task.get("payload"), str) else "reply = {'result': task}")
    if reply:
        send(reply)
note("ended")

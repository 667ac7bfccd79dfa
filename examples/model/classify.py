import json, math, os

with open("weights.json") as file:  # load your model here: this runs once for each process
    weights = json.load(file)

def classify(text):
    score = sum(weights.get(word, 0) for word in text.lower().split())
    return {"spam": 1 / (1 + math.exp(-score))}

fd = int(os.environ["SLMQ_FD"])
replies = open(os.dup(fd), "w")
print(json.dumps({"ready": True}), file=replies, flush=True)
for line in open(fd, "rb"):
    try:
        reply = {"result": classify(json.loads(line)["payload"])}
    except Exception as error:
        reply = {"error": repr(error)}
    print(json.dumps(reply), file=replies, flush=True)

"""A Lambda function for the sandbox's tests. Each message's body says what it must do."""

import json
import os
import shutil
import sys
from urllib.request import urlopen

API = f"{os.environ['AWS_LAMBDA_RUNTIME_API']}/2018-06-01/runtime/invocation"

while True:
    with urlopen(f"{API}/next") as invocation:
        request_id = invocation.headers["Lambda-Runtime-Aws-Request-Id"]
        records = json.load(invocation).get("Records", [])
    for record in records:
        if (
            record["body"] == "crash once"
            and record["attributes"]["ApproximateReceiveCount"] == "1"
        ):
            sys.exit(1)
    reply = {
        "batchItemFailures": [
            {"itemIdentifier": record["messageId"]}
            for record in records
            if record["body"] == "fail"
        ],
        "programs": [name for name in ("git", "helm", "kustomize") if shutil.which(name)],
    }
    urlopen(f"{API}/{request_id}/response", json.dumps(reply).encode()).close()

"""Scans Iceberg tables in turn with no cache, and prints the median times of each."""

import json
import sys
import time
from importlib.resources import files
from statistics import median

import duckdb

SCANS = 15
QUERY = "SELECT count(*), sum(total::DECIMAL(12,2))::VARCHAR, max(hash(t)) FROM iceberg_scan(?) t"

job = json.load(sys.stdin)
connection = duckdb.connect(config={"autoinstall_known_extensions": False, "enable_external_file_cache": False})
for name in ["avro", "httpfs", "iceberg"]:
    [file] = files(f"duckdb_extension_{name}").rglob("*.duckdb_extension")
    connection.load_extension(str(file))
if s3 := job.get("s3"):
    connection.execute(
        "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, REGION ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
        [s3["access_key_id"], s3["secret_access_key"], s3["region"], s3["endpoint"].removeprefix("http://")],
    )


def scan(table):
    wall, cpu = time.perf_counter(), time.process_time()
    rows, total, _ = connection.execute(QUERY, [table]).fetchone()
    return {"ms": 1000 * (time.perf_counter() - wall), "cpuMs": 1000 * (time.process_time() - cpu), "rows": rows, "total": total}


turns = [[scan(table) for table in job["tables"]] for _ in range(SCANS)]
print(json.dumps([{**scans[0], **{key: median(each[key] for each in scans) for key in ["ms", "cpuMs"]}} for scans in zip(*turns)]))

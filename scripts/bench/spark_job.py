"""Cupel's job in Spark's structured streaming: each batch is appended to Bronze and merged into Silver.

Arguments: WAREHOUSE, and then one of
  catch-up BROKERS TOPIC   reads to the topic's end, and prints how many seconds that took
  follow BROKERS TOPIC     starts each batch as soon as the last has ended, until it is stopped
  seed FILE...             loads Silver in bulk, from Parquet files
  compact                  rewrites both tables
"""

import os
import sys
import time

from pyspark.sql import SparkSession

COLUMNS = {
    "order_id": "BIGINT NOT NULL",
    "customer_id": "BIGINT",
    "status": "STRING",
    "total": "DECIMAL(12, 2)",
    "currency": "STRING",
    "items": "INT",
    "is_gift": "BOOLEAN",
    "city": "STRING",
    "note": "STRING",
    "created_at": "TIMESTAMP",
    "updated_at": "TIMESTAMP",
}
ORDER = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
# A delete has no `after`, and a tombstone no value, so either leaves a null row under its key.
MERGE = f"""
    MERGE INTO lake.silver.orders stored USING (
      SELECT from_json(key, 'order_id BIGINT').order_id AS id,
        from_json(max_by(coalesce(value, '{{}}'), offset), 'after STRUCT<{ORDER.replace(" NOT NULL", "")}>').after AS latest
      FROM records GROUP BY key
    ) ON stored.order_id = id
    WHEN MATCHED AND latest IS NULL THEN DELETE
    WHEN MATCHED THEN UPDATE SET {", ".join(f"{name} = latest.{name}" for name in list(COLUMNS)[1:])}
    WHEN NOT MATCHED AND latest IS NOT NULL THEN INSERT ({", ".join(COLUMNS)})
      VALUES ({", ".join(f"latest.{name}" for name in COLUMNS)})"""

warehouse, task, *args = sys.argv[1:]
settings = {
    "spark.driver.extraClassPath": os.environ["SPARK_JOB_CLASS_PATH"],
    "spark.driver.memory": "8g",
    "spark.local.dir": os.path.join(warehouse, "scratch"),
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": str(os.cpu_count()),
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": warehouse,
}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
spark.sql(f"CREATE TABLE IF NOT EXISTS lake.silver.orders ({ORDER}) TBLPROPERTIES ('write.merge.mode' = 'merge-on-read')")


def write(records, _):
    records.persist().writeTo("lake.bronze.orders").append()
    records.createOrReplaceTempView("records")
    records.sparkSession.sql(MERGE)
    records.unpersist()


def stream(brokers, topic, **trigger):
    spark.sql("""CREATE TABLE lake.bronze.orders (key STRING, value STRING, partition INT, offset BIGINT, timestamp TIMESTAMP)
        TBLPROPERTIES ('write.parquet.compression-level' = '1')""")
    options = {
        "kafka.bootstrap.servers": brokers,
        "kafka.max.poll.records": 5000,
        "kafka.max.partition.fetch.bytes": 8 << 20,
        "subscribe": topic,
        "startingOffsets": "earliest",
        "maxOffsetsPerTrigger": 1_000_000,
    }
    records = spark.readStream.format("kafka").options(**options).load()
    records = records.selectExpr("string(key) AS key", "string(value) AS value", "partition", "offset", "timestamp")
    writer = records.writeStream.option("checkpointLocation", os.path.join(warehouse, "checkpoint"))
    writer.foreachBatch(write).trigger(**trigger).start().awaitTermination()


start = time.monotonic()
if task == "catch-up":
    stream(*args, availableNow=True)
elif task == "follow":
    stream(*args, processingTime="0 seconds")
elif task == "seed":
    spark.read.parquet(*args).select(*COLUMNS).writeTo("lake.silver.orders").append()
    # For Flink, which then finds the table as it would have made it.
    spark.sql("ALTER TABLE lake.silver.orders SET IDENTIFIER FIELDS order_id")
    spark.sql("ALTER TABLE lake.silver.orders SET TBLPROPERTIES ('write.upsert.enabled' = 'true')")
else:
    for layer in ["bronze", "silver"]:
        spark.sql(f"CALL lake.system.rewrite_data_files(table => '{layer}.orders', options => map('rewrite-all', 'true'))")
    spark.sql("CALL lake.system.rewrite_position_delete_files(table => 'silver.orders', options => map('rewrite-all', 'true'))")
print(time.monotonic() - start)

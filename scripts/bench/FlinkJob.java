import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Cupel's job in Flink SQL: every record into Bronze, and the current row of each key into Silver. Stops at the end of
 * the topic and prints how many seconds the job ran.
 *
 * <p>Arguments: BROKERS TOPIC WAREHOUSE plain|schema|follow. The last reads plain events until it is stopped.
 */
public class FlinkJob {
  private static final String ORDER_COLUMNS = """
      order_id BIGINT NOT NULL, customer_id BIGINT, status STRING, total DECIMAL(12, 2), currency STRING, items INT,
      is_gift BOOLEAN, city STRING, note STRING, created_at TIMESTAMP_LTZ(6), updated_at TIMESTAMP_LTZ(6)""";

  public static void main(String[] args) throws Exception {
    boolean follows = args[3].equals("follow");
    TableEnvironment flink = TableEnvironment.create(settings(follows));
    createSources(flink, args[0], args[1], args[3].equals("schema"), follows);
    createLake(flink, args[2]);

    TableResult job = flink.createStatementSet()
        .addInsertSql("INSERT INTO lake.silver.orders SELECT * FROM changes")
        .addInsertSql("INSERT INTO lake.bronze.orders SELECT * FROM records")
        .execute();
    long startNanos = System.nanoTime();
    job.await();
    System.out.println((System.nanoTime() - startNanos) / 1e9);
  }

  private static Configuration settings(boolean follows) {
    Configuration settings = new Configuration();
    settings.setString("parallelism.default", String.valueOf(Runtime.getRuntime().availableProcessors()));
    settings.setString("execution.checkpointing.interval", follows ? "1s" : "10s");
    settings.setString("restart-strategy.type", "none");
    // Both in Flink's favour: no copy between operators, and no state per key in front of the sink.
    settings.setString("pipeline.object-reuse", "true");
    settings.setString("table.exec.sink.upsert-materialize", "NONE");
    return settings;
  }

  private static void createSources(TableEnvironment flink, String brokers, String topic, boolean withSchemas, boolean follows) {
    String kafka = """
        'connector' = 'kafka',
        'topic' = %s,
        'properties.bootstrap.servers' = %s,
        'properties.max.poll.records' = '5000',
        'properties.max.partition.fetch.bytes' = '8388608',
        'scan.startup.mode' = 'earliest-offset',
        'scan.bounded.mode' = '%s'""".formatted(literal(topic), literal(brokers), follows ? "unbounded" : "latest-offset");
    flink.executeSql("""
        CREATE TABLE changes (%s) WITH (
          %s,
          'format' = 'debezium-json',
          'debezium-json.timestamp-format.standard' = 'ISO-8601',
          'debezium-json.schema-include' = '%s'
        )""".formatted(ORDER_COLUMNS, kafka, withSchemas));
    flink.executeSql("""
        CREATE TABLE records (
          record_key BYTES,
          record_value BYTES,
          record_partition INT METADATA FROM 'partition',
          record_offset BIGINT METADATA FROM 'offset',
          record_time TIMESTAMP_LTZ(3) METADATA FROM 'timestamp'
        ) WITH (
          %s,
          'key.format' = 'raw',
          'key.fields' = 'record_key',
          'value.format' = 'raw',
          'value.fields-include' = 'EXCEPT_KEY'
        )""".formatted(kafka));
  }

  private static void createLake(TableEnvironment flink, String warehouse) {
    flink.executeSql("CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = %s)"
        .formatted(literal(warehouse)));
    flink.executeSql("CREATE DATABASE lake.bronze");
    flink.executeSql("CREATE DATABASE IF NOT EXISTS lake.silver");
    flink.executeSql("""
        CREATE TABLE lake.bronze.orders (
          record_key BYTES, record_value BYTES, record_partition INT, record_offset BIGINT, record_time TIMESTAMP_LTZ(6)
        ) WITH ('write.parquet.compression-level' = '1')""");
    flink.executeSql("""
        CREATE TABLE IF NOT EXISTS lake.silver.orders (%s, PRIMARY KEY (order_id) NOT ENFORCED)
        WITH ('format-version' = '2', 'write.upsert.enabled' = 'true')""".formatted(ORDER_COLUMNS));
  }

  private static String literal(String text) {
    return "'" + text.replace("'", "''") + "'";
  }
}

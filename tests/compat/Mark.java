import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.transforms.Transformation;

/**
 * Tells the comparison how far Debezium has got. First in the chain, it swallows each logical
 * decoding message whose prefix is a mark, and each of MySQL's schema changes that the case does not
 * compare. For a mark in either it creates a file of that name.
 */
public class Mark implements Transformation<SourceRecord> {
    private static final Pattern MARK = Pattern.compile("mark-\\d+");

    private Path folder;
    private boolean comparesSchemaChanges;

    @Override
    public void configure(Map<String, ?> settings) {
        folder = Path.of((String) settings.get("folder"));
        comparesSchemaChanges = "true".equals(settings.get("schema.changes"));
    }

    @Override
    public SourceRecord apply(SourceRecord record) {
        String statement = text(record.value(), "ddl");
        Matcher mark = MARK.matcher(statement + text(record.key(), "prefix"));
        if (!mark.find()) {
            return statement.isEmpty() || isCompared(record, statement) ? record : null;
        }
        try {
            Files.write(folder.resolve(mark.group()), new byte[0]);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return null;
    }

    /** Of a snapshot's statements, rowferry writes only those that create tables. */
    private boolean isCompared(SourceRecord record, String statement) {
        String snapshot = text(((Struct) record.value()).get("source"), "snapshot");
        boolean isStreamed = snapshot.isEmpty() || snapshot.equals("false");
        return comparesSchemaChanges && (isStreamed || statement.startsWith("CREATE TABLE"));
    }

    private static String text(Object part, String field) {
        return part instanceof Struct struct
                        && struct.schema().field(field) != null
                        && struct.get(field) instanceof String text
                ? text
                : "";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef();
    }

    @Override
    public void close() {}
}

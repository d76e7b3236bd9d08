import java.io.File;
import java.net.InetSocketAddress;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/** Runs a broker of Kafka 2 and its ZooKeeper in one process. Takes ZooKeeper's port and the broker's file. */
public class KafkaWithZooKeeper {
    public static void main(String[] arguments) throws Exception {
        var data = new File("zookeeper");
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        ServerCnxnFactory.createFactory(address, 0).startup(new ZooKeeperServer(data, data, 3000));
        kafka.Kafka.main(new String[] {arguments[1]});
    }
}

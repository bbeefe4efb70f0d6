import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.store.DefaultMessageStore;

/** Runs RocketMQ's own NameServer or broker, 4.9 or 5, on loopback only. Usage: namesrv|broker -c FILE */
public class Server {
  public static void main(String[] args) throws Exception {
    ProcessHandle.current().parent().ifPresent(p -> p.onExit().thenRun(() -> Runtime.getRuntime().halt(1)));
    makeWildcardMeanLoopback();
    String[] rest = Arrays.copyOfRange(args, 1, args.length);
    if (args[0].equals("namesrv")) {
      NamesrvStartup.main(rest);
    } else {
      var broker = BrokerStartup.start(BrokerStartup.createBrokerController(rest));
      expireOnRequest((DefaultMessageStore) broker.getMessageStore());
    }
  }

  /** No setting keeps the replication port, or any port of 4.9, off the other interfaces. */
  static void makeWildcardMeanLoopback() throws Exception {
    Field holder = InetAddress.class.getDeclaredField("holder");
    holder.setAccessible(true);
    Field address = holder.getType().getDeclaredField("address");
    address.setAccessible(true);
    address.setInt(holder.get(new InetSocketAddress(0).getAddress()), 0x7f000001);
    if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
      throw new IllegalStateException("This Java would let RocketMQ listen on every interface");
    }
  }

  /** The broker's cleaner first runs a minute after boot. A file named `expire` has its work done now. */
  static void expireOnRequest(DefaultMessageStore store) throws Exception {
    Path request = Path.of(System.getProperty("user.home"), "expire");
    for (; ; Thread.sleep(100)) {
      if (!Files.exists(request)) continue;
      var log = store.getCommitLog();
      while (log.deleteExpiredFile(0, 0, 0, true) > 0) {}
      for (var queues : store.getConsumeQueueTable().values()) {
        for (var queue : queues.values()) queue.correctMinOffset(log.getMinOffset());
      }
      Files.delete(request);
    }
  }
}

import com.alibaba.fastjson2.JSONObject;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.heartbeat.MessageModel;

/** One push consumer with a client id of its own, which can be slow, stuck or failing. */
class Consumer implements AutoCloseable {
  final AtomicLong consumed = new AtomicLong();
  private final DefaultMQPushConsumer client;
  private final Future<?> persisting;

  Consumer(JSONObject options, RPCHook credentials, ScheduledExecutorService timers) throws Exception {
    String topic = options.getString("topic");
    var stuck = options.getJSONObject("stuckQueue");
    var stuckQueue = stuck == null ? null : new MessageQueue(topic, stuck.getString("broker"), stuck.getIntValue("queueId"));
    int threads = options.getIntValue("threads", 4) + (stuck == null ? 0 : 1);

    client = new DefaultMQPushConsumer(options.getString("group"), credentials, new AllocateMessageQueueAveragely());
    client.setInstanceName("consumer-" + options.getIntValue("id"));
    client.setMessageModel(options.getBooleanValue("broadcast") ? MessageModel.BROADCASTING : MessageModel.CLUSTERING);
    client.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    client.setConsumeThreadMin(threads);
    client.setConsumeThreadMax(threads);
    client.setMaxReconsumeTimes(options.getIntValue("maxReconsumeTimes", -1));
    client.setHeartbeatBrokerInterval(1_000);
    client.setPollNameServerInterval(1_000);
    client.subscribe(topic, (String) options.getOrDefault("tag", "*"));
    client.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
      // One message that never finishes holds back its queue's offset, as a hung handler does.
      boolean hangs = context.getMessageQueue().equals(stuckQueue) && messages.get(0).getQueueOffset() == 0;
      try {
        Thread.sleep(hangs ? Long.MAX_VALUE : options.getLongValue("delayMs"));
      } catch (InterruptedException stopped) {
        return ConsumeConcurrentlyStatus.RECONSUME_LATER;
      }
      consumed.addAndGet(messages.size());
      return options.getBooleanValue("fail")
          ? ConsumeConcurrentlyStatus.RECONSUME_LATER
          : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    client.start();
    // The client's own timer first saves offsets after ten seconds.
    persisting = timers.scheduleWithFixedDelay(
        client.getDefaultMQPushConsumerImpl()::persistConsumerOffset, 200, 200, TimeUnit.MILLISECONDS);
  }

  @Override
  public void close() {
    persisting.cancel(false);
    client.shutdown();
  }
}

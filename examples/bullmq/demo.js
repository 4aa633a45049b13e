// Adds one job, and fails the try that records the mail, so that BullMQ runs it again.
import { Queue, QueueEvents, Worker } from "bullmq";
import { Redis } from "ioredis";

import { sendReceipt } from "./receipt.js";

const [orderId, to] = process.argv.slice(2);
if (!to) {
  console.error("Usage: node demo.js ORDER_ID ADDRESS");
  process.exit(2);
}

async function failOnce(job) {
  console.log(`try ${job.attemptsStarted}`);
  const message = await sendReceipt(job);
  console.log(`  message ${message.id}, created: ${message.created}`);
  if (message.created) throw new Error("forced failure after the enqueue");
  return message;
}

const { REDIS_URL = "redis://127.0.0.1:6379" } = process.env;
const connection = new Redis(REDIS_URL, { maxRetriesPerRequest: null });
const queue = new Queue("demo-receipts", { connection });
const events = new QueueEvents(queue.name, { connection });
await events.waitUntilReady();
const worker = new Worker(queue.name, failOnce, { connection });
worker.on("failed", (_job, error) => console.log(`  failed: ${error.message}`));

const retries = { attempts: 10, backoff: { type: "exponential", delay: 500 } };
const job = await queue.add("receipt", { orderId, to }, retries);
try {
  await job.waitUntilFinished(events);
  console.log("job completed");
} catch {
  console.log("job failed");
  process.exitCode = 1;
} finally {
  await Promise.all([worker.close(), events.close(), queue.close()]);
  await connection.quit();
}

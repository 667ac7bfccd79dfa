// A job that BullMQ runs in child processes. The parent notes the id that it returns.
export default async (task) => task.data.id;

// A WebSocket as a queue of messages. The API key is its first message, never part of its URL.

/** Resolves to {send, receive}. `receive` rejects with the service's problem, or when the connection closes. */
export async function openSocket(path, apiKey, signal) {
  signal.throwIfAborted();
  const socket = new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"));
  signal.addEventListener("abort", () => socket.close());
  const opened = Promise.withResolvers();
  const reader = new ReadableStream({
    start(queue) {
      socket.onopen = opened.resolve;
      socket.onmessage = ({ data }) => queue.enqueue(typeof data === "string" ? JSON.parse(data) : data);
      socket.onclose = () => {
        opened.reject(new Error("The live connection failed. A proxy in front of the service must allow WebSockets."));
        queue.close();
      };
    },
  }).getReader();
  await opened.promise;
  socket.send(JSON.stringify({ key: apiKey }));
  return {
    send: (message) => socket.readyState === WebSocket.OPEN && socket.send(message),
    async receive() {
      const { value, done } = await reader.read();
      signal.throwIfAborted();
      if (done || value.code) throw new Error(value?.detail ?? "The live connection closed. Start it again.");
      return value;
    },
  };
}

// A second socket for files and long texts, so that a card or a stop never queues behind one.
import type { Socket } from "socket.io-client";

const IDLE_MS = 60_000;

export class SideSocket {
  private socket: Promise<Socket | null> | null = null;
  private lifetime = new AbortController();
  private idle: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly dial: (signal: AbortSignal) => Promise<Socket>) {}

  /** Connects if need be, and stays connected for another minute. Null if it cannot connect. */
  open(): Promise<Socket | null> {
    clearTimeout(this.idle);
    this.idle = setTimeout(() => this.close(), IDLE_MS);
    this.socket ??= this.connect();
    return this.socket;
  }

  close(): void {
    const { lifetime } = this;
    clearTimeout(this.idle);
    this.socket = null;
    this.lifetime = new AbortController();
    lifetime.abort();
  }

  private async connect(): Promise<Socket | null> {
    const { signal } = this.lifetime;
    const end = () => signal.aborted || this.close();
    const socket = await this.dial(signal).catch(() => null);
    if (socket) socket.on("disconnect", end);
    else end();
    return socket;
  }
}

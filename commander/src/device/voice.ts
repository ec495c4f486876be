// Speech to text: the browser's dictation where it works, else a recording that the laptop transcribes.
import type { Channel } from "../link/channel";
import { upload } from "../link/transfer";
import { newId } from "../protocol/crypto";

const START_MS = 6000;
const MAX_RECORDING_MS = 120_000;
const BLOCKED = "The microphone is blocked. Allow it in this site's settings.";

interface Recognition {
  continuous: boolean;
  interimResults: boolean;
  onstart: (() => void) | null;
  onresult: ((event: { results: ArrayLike<ArrayLike<{ transcript: string }>> }) => void) | null;
  onerror: ((event: { error: string }) => void) | null;
  onend: (() => void) | null;
  start(): void;
  stop(): void;
  abort(): void;
}

type Engines = Partial<Record<"SpeechRecognition" | "webkitSpeechRecognition", new () => Recognition>>;

interface Listening {
  /** Null when the laptop cannot transcribe. */
  laptop: Channel | null;
  preferLaptop: boolean;
  /** The user has finished speaking. */
  finished: AbortSignal;
  /** Nobody wants the text any more. */
  cancelled: AbortSignal;
  /** All that has been heard so far. */
  onText(text: string): void;
  onTranscribing(): void;
}

/** Dictation can be present and still not work, as in an installed iOS app. Once is enough to find out. */
let dictationWorks = true;

/** Resolves to false if this browser turns out to be unable to dictate. */
function dictate(recognition: Recognition, { finished, cancelled, onText }: Listening): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const deadline = setTimeout(() => {
      resolve(false);
      recognition.abort();
    }, START_MS);
    // Android repeats its results in continuous mode.
    recognition.continuous = !/Android/.test(navigator.userAgent);
    recognition.interimResults = true;
    recognition.onstart = () => clearTimeout(deadline);
    recognition.onresult = ({ results }) => {
      if (!cancelled.aborted) onText(Array.from(results, (result) => result[0]?.transcript.trim()).join(" "));
    };
    recognition.onerror = ({ error }) => {
      if (error === "not-allowed") reject(new Error(BLOCKED));
      else resolve(error === "no-speech" || error === "aborted");
    };
    recognition.onend = () => {
      clearTimeout(deadline);
      resolve(true);
    };
    finished.addEventListener("abort", () => recognition.stop());
    cancelled.addEventListener("abort", () => recognition.abort());
    recognition.start();
  });
}

async function record({ finished, cancelled }: Listening): Promise<Blob> {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error: DOMException) => {
    throw new Error(error.name === "NotAllowedError" ? BLOCKED : "No microphone is available.");
  });
  try {
    if (finished.aborted || cancelled.aborted) return new Blob();
    const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 32_000 });
    const stop = () => recorder.state !== "inactive" && recorder.stop();
    for (const signal of [finished, cancelled, AbortSignal.timeout(MAX_RECORDING_MS)]) {
      signal.addEventListener("abort", stop);
    }
    return await new Promise((resolve) => {
      recorder.ondataavailable = ({ data }) => resolve(data);
      recorder.start();
    });
  } finally {
    for (const track of stream.getTracks()) track.stop();
  }
}

export async function listen(listening: Listening): Promise<void> {
  const { laptop, preferLaptop, cancelled: signal } = listening;
  if (!isSecureContext)
    throw new Error("Voice input needs HTTPS. Your keyboard's own dictation still works.");
  const Engine = (window as Engines).SpeechRecognition ?? (window as Engines).webkitSpeechRecognition;
  if (Engine && dictationWorks && !preferLaptop) {
    if (await dictate(new Engine(), listening)) return;
    dictationWorks = laptop === null;
  }
  if (!laptop) {
    throw new Error(
      "This browser has no dictation, and the laptop cannot transcribe. Install Pulse there with its `voice` extra.",
    );
  }
  const recording = await record(listening);
  if (signal.aborted || recording.size === 0) return;
  listening.onTranscribing();
  const mediaType = recording.type.split(";")[0] || "audio/webm";
  const id = newId();
  await upload(laptop, { id, mediaType, data: new Uint8Array(await recording.arrayBuffer()) }, signal);
  const { text } = await laptop.call("transcribe", { upload: id }, { signal });
  if (!text.trim()) throw new Error("No speech was heard in that recording.");
  listening.onText(text.trim());
}

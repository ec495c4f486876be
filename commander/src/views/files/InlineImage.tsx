// An image in the conversation. Only rows near the screen are in the page, so only their images are fetched.
import { ImageIcon, ImageOff, LockKeyhole } from "lucide-react";
import { useState } from "react";
import { LOW_DATA } from "../../device/preferences";
import { type Content, download, type Source } from "../../link/download";

import { useFetched } from "../hooks/fetched";
import { usePreference } from "../hooks/state";
import { useScope } from "../session/scope";
import { Spinner } from "../shell/Empty";
import { useBlobUrl } from "./Picture";
import { useSheets } from "./sheets";

const KEPT_BYTES = 40_000_000;

/** So that scrolling back fetches nothing again. The oldest comes first. */
const kept = new Map<string, Content & { kind: "image" }>();

function keep(key: string, content: Content): Content {
  if (content.kind !== "image") return content;
  kept.set(key, content);
  let total = [...kept.values()].reduce((sum, { size }) => sum + size, 0);
  for (const [oldest, { size }] of kept) {
    if (total <= KEPT_BYTES) break;
    kept.delete(oldest);
    total -= size;
  }
  return content;
}

interface Props {
  source: Source;
  name: string;
  /** The reply only named it, so there is nothing to say if it is not there. */
  optional?: boolean;
}

export function InlineImage({ source, name, optional = false }: Props) {
  const { machine } = useScope();
  const { open } = useSheets();
  const [lowData] = usePreference(LOW_DATA);
  const [tapped, setTapped] = useState(false);
  const key = JSON.stringify([machine.id, source]);
  const isWanted = !lowData || tapped || kept.has(key);
  const fetched = useFetched<Content>(
    isWanted ? key : null,
    null,
    async (options, unlock) =>
      kept.get(key) ?? keep(key, await download(machine.link.channel, { ...source, ...unlock }, options)),
  );
  const content = fetched.data ?? kept.get(key);
  const image = content?.kind === "image" ? content.image : undefined;
  const url = useBlobUrl(image);
  const [damaged, setDamaged] = useState<Blob>();

  if (image && image !== damaged)
    return (
      <button type="button" className="inline-image" onClick={() => open({ kind: "image", name, image })}>
        <img src={url} alt={name} onError={() => setDamaged(image)} />
      </button>
    );
  if (!isWanted || fetched.code === "passkey")
    return (
      <button type="button" className="image-chip" onClick={isWanted ? fetched.retry : () => setTapped(true)}>
        {isWanted ? <LockKeyhole /> : <ImageIcon />} {isWanted ? "Unlock" : "Show"} {name}
      </button>
    );
  if (!content && !fetched.error)
    return (
      <span className="image-chip">
        <Spinner /> {name}
      </span>
    );
  if (optional && !tapped) return null;
  const cause = fetched.error ?? "It is not an image that Pulse can show";
  return (
    <span className="image-chip">
      <ImageOff /> {name}: {cause}
    </span>
  );
}

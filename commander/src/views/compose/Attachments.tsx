// Attaching images and files to a message or a task.
import { FileText, ImagePlus, Paperclip, X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { prepareImage } from "../../device/images";
import { attachedKey } from "../../device/kept";
import type { Attachment } from "../../link/transfer";
import { newId } from "../../protocol/crypto";
import { messageOf } from "../../protocol/errors";
import { LIMITS } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useKept } from "../hooks/kept";

const MAX_ATTACHMENTS = 5;
const NONE: Attachment[] = [];

/** What the receiver can take. An image that it cannot take as one goes as a file. */
interface Takes {
  images: boolean;
  files: boolean;
}

async function prepare(file: File, takes: Takes): Promise<Attachment> {
  if (!takes.files) return prepareImage(file);
  // A drawing's source is of more use to an agent than its pixels.
  const isPicture = file.type.startsWith("image/") && file.type !== "image/svg+xml";
  const image = isPicture ? await prepareImage(file).catch(() => null) : null;
  if (image && takes.images) return image;
  if (!image && file.size > LIMITS.upload) throw new Error(`The limit is ${LIMITS.upload / 1e6} MB.`);
  const isConverted = image && image.mediaType !== file.type;
  return {
    id: newId(),
    mediaType: "application/octet-stream",
    data: image?.data ?? new Uint8Array(await file.arrayBuffer()),
    name: isConverted ? `${file.name}.jpg` : file.name,
  };
}

/** The attachments of the draft with this key. */
export const useAttached = (draft: string) => useKept(attachedKey(draft), NONE);

export function useAttachments(draft: string, takes: Takes) {
  const [list, setList] = useAttached(draft);
  const [preparing, setPreparing] = useKept(`${draft}:preparing`, 0);

  async function add(files: File[]) {
    const room = Math.max(0, MAX_ATTACHMENTS - list.length - preparing);
    if (files.length > room) toast("bad", `A message holds ${MAX_ATTACHMENTS} attachments at most`);
    const taken = files.slice(0, room);
    setPreparing((jobs) => jobs + taken.length);
    for (const file of taken) {
      try {
        const prepared = await prepare(file, takes);
        setList((held) => [...held, prepared]);
      } catch (error) {
        toast("bad", `${file.name} was not attached`, messageOf(error));
      }
      setPreparing((jobs) => jobs - 1);
    }
  }
  return { list, setList, add, takes, busy: preparing > 0 };
}

/** A command's fields for them. An older laptop refuses `files`, even if it is empty. */
export function attachedFields(list: Attachment[]) {
  const images = list.filter(({ name }) => !name).map(({ id }) => id);
  const files = list.flatMap(({ id, name }) => (name ? [{ upload: id, name }] : []));
  return { images, ...(files.length > 0 && { files }) };
}

type Attachments = ReturnType<typeof useAttachments>;

export function AttachButton({ to: { add, takes } }: { to: Attachments }) {
  const picker = useRef<HTMLInputElement>(null);
  return (
    <>
      <button
        type="button"
        className="icon"
        aria-label={takes.files ? "Attach files" : "Attach images"}
        onClick={() => picker.current?.click()}
      >
        {takes.files ? <Paperclip /> : <ImagePlus />}
      </button>
      <input
        ref={picker}
        type="file"
        accept={takes.files ? undefined : "image/*"}
        multiple
        hidden
        onChange={({ target }) => {
          void add([...(target.files ?? [])]);
          target.value = "";
        }}
      />
    </>
  );
}

function Thumbnail({ image, name }: { image: Attachment; name: string }) {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    const made = URL.createObjectURL(new Blob([image.data], { type: image.mediaType }));
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [image]);
  return <img src={url} alt={name} />;
}

export function Thumbnails({ of: { list, setList } }: { of: Attachments }) {
  if (list.length === 0) return null;
  return (
    <ul className="thumbnails" aria-label="Attachments">
      {list.map((each, index) => (
        <li key={each.id}>
          {each.name ? (
            <p>
              <FileText /> <span>{each.name}</span>
            </p>
          ) : (
            <Thumbnail image={each} name={`Attachment ${index + 1}`} />
          )}
          <button
            type="button"
            aria-label={`Remove ${each.name ?? `attachment ${index + 1}`}`}
            onClick={() => setList((held) => held.filter((other) => other !== each))}
          >
            <X />
          </button>
        </li>
      ))}
    </ul>
  );
}

import { Copy, Share, SquarePlus } from "lucide-react";
import { copyText } from "../../device/clipboard";
import { pairWith } from "../../pairing";
import { toast } from "../../toasts";

/** Shown in a browser on iOS, while the link is still unspent. */
export function InstallFirst({ link }: { link: string }) {
  async function copy() {
    if (await copyText(link)) toast("good", "Copied", "Paste it in the Pulse app.");
    else toast("bad", "Could not copy", "Scan the code in the Pulse app instead.");
  }
  return (
    <div className="scroll">
      <div className="column welcome compact">
        <h2>Install Pulse first</h2>
        <p>On iOS only the Home Screen app gets notifications.</p>
        <ol className="panel install-steps">
          <li>
            Tap <Share /> <strong>Share</strong>. It may be in the ••• menu.
          </li>
          <li>
            Tap <SquarePlus /> <strong>Add to Home Screen</strong>, then Add.
          </li>
          <li>
            Open <strong>Pulse</strong> there. If it asks for the code, scan it again.
          </li>
        </ol>
        <p className="hint">
          Already installed, for another machine? Copy the link, and paste it there under Settings, Pair
          another machine.
        </p>
        <button type="button" className="button" onClick={copy}>
          <Copy /> Copy the link
        </button>
        <button type="button" className="quiet" onClick={() => pairWith(link, true)}>
          Pair here, without notifications
        </button>
      </div>
    </div>
  );
}

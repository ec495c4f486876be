import { ClipboardPaste, ScanLine } from "lucide-react";
import { lazy, useState } from "react";
import { useStore } from "zustand";
import { isInstalled, isIos } from "../../device/platform";
import { pairingStep, pairWith } from "../../pairing";
import { toast } from "../../toasts";
import { Boundary } from "../shell/Boundary";
import { Empty, Loading, PulseLine } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { withCode } from "../text/withCode";
import { ConfirmRelay } from "./ConfirmRelay";
import { InstallFirst } from "./InstallFirst";

const Scanner = lazy(() => import("./Scanner"));

function EnterLink({ error, retry = "" }: { error?: string; retry?: string }) {
  const [link, setLink] = useState(retry);
  const [scanning, setScanning] = useState(false);

  function pair(found: string) {
    setScanning(false);
    setLink("");
    pairWith(found);
  }

  const paste = () =>
    navigator.clipboard
      .readText()
      .then(pair, () => toast("bad", "Could not paste", "Scan the code instead."));

  return (
    <div className="scroll">
      <div className="column welcome">
        <PulseLine alive />
        <h2>Your agents, within reach</h2>
        <p>
          Run <code>pulse pair</code> on your laptop, then scan its code or paste its link. Only this device
          and that machine hold the keys.
        </p>
        {error && (
          <p className="callout" data-tone="bad" role="alert">
            {withCode(error)}
          </p>
        )}
        <button
          type="button"
          className="button primary"
          disabled={!isSecureContext}
          onClick={() => setScanning(true)}
        >
          <ScanLine /> Scan the code
        </button>
        {isIos && isInstalled() && isSecureContext && (
          <button type="button" className="button" onClick={paste}>
            <ClipboardPaste /> Paste the copied link
          </button>
        )}
        {!isSecureContext && (
          <p className="hint">Scanning here needs HTTPS. Use the camera app, or paste the link.</p>
        )}
        <form
          className="inline-form"
          onSubmit={(event) => {
            event.preventDefault();
            pair(link);
          }}
        >
          <input
            aria-label="Pairing link"
            placeholder="Paste the link"
            autoComplete="off"
            autoCapitalize="none"
            spellCheck={false}
            value={link}
            onChange={({ target }) => setLink(target.value)}
          />
          <button type="submit" className="button" disabled={!link.trim()}>
            Pair
          </button>
        </form>
      </div>
      {scanning && (
        <Sheet title="Scan the code" onClose={() => setScanning(false)}>
          <Boundary
            loading={<Loading />}
            failed={<Empty title="The scanner did not load">Paste the link instead.</Empty>}
          >
            <Scanner onLink={pair} />
          </Boundary>
        </Sheet>
      )}
    </div>
  );
}

export function PairPage() {
  const state = useStore(pairingStep);
  switch (state.step) {
    case "enter":
      return <EnterLink error={state.error} retry={state.retry} />;
    case "install":
      return <InstallFirst link={state.link} />;
    case "confirm":
      return <ConfirmRelay link={state.link} relay={state.relay} />;
    case "busy":
      return (
        <Empty title="Pairing" alive>
          Exchanging keys with your machine.
        </Empty>
      );
  }
}

import { acceptRelay, cancelPairing } from "../../pairing";

export function ConfirmRelay({ link, relay }: { link: string; relay: string }) {
  return (
    <div className="scroll">
      <div className="column welcome compact">
        <h2>Use another relay?</h2>
        <p>This machine has a relay of its own. Pair only if you know this address.</p>
        <p className="panel address">{relay}</p>
        <p className="hint">
          It will carry only this machine's traffic, which it cannot read. It will see this device's network
          address.
        </p>
        <button type="button" className="button primary" onClick={() => acceptRelay(link, relay)}>
          Pair
        </button>
        <button type="button" className="button" onClick={cancelPairing}>
          Cancel
        </button>
      </div>
    </div>
  );
}

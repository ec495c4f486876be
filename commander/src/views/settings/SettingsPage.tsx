import { ListChecks, Plus, ScrollText } from "lucide-react";
import type { ReactNode } from "react";
import { useStore } from "zustand";
import { installOffer, isInstalled, isIos } from "../../device/platform";
import { LOW_DATA } from "../../device/preferences";
import { SHORTCUTS } from "../../device/shortcuts";
import type { MachineView } from "../../link/registry";
import { useMedia, usePreference } from "../hooks/state";
import { VOICE_ON_LAPTOP } from "../hooks/voice";
import { Switch } from "./fields";
import { MachinePanel } from "./MachinePanel";

function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section>
      <div className="section-head">
        <h2>{title}</h2>
      </div>
      <div className="stack">{children}</div>
    </section>
  );
}

function InstallHelp() {
  const { offer } = useStore(installOffer);
  if (!isSecureContext) {
    return (
      <p className="callout">
        This page came over plain HTTP. Installing, opening offline, notifications, passkeys, the camera and
        the microphone need HTTPS. Anyone who can alter traffic on this network could also take this device's
        keys.
      </p>
    );
  }
  async function install() {
    await offer?.prompt();
    installOffer.setState({ offer: null });
  }
  return (
    <div className="panel stack">
      {offer && (
        <button type="button" className="button primary" onClick={install}>
          Install Pulse
        </button>
      )}
      {isIos ? (
        <ol>
          <li>In Safari, tap Share, then Add to Home Screen.</li>
          <li>
            Open Pulse from there and scan a new code from <code>pulse pair</code>. The installed app does not
            share Safari's keys.
          </li>
        </ol>
      ) : (
        <p>
          Open the browser's menu and choose Install app or Add to Home screen. Pulse then opens in its own
          window, already paired.
        </p>
      )}
    </div>
  );
}

export default function SettingsPage({ machines }: { machines: MachineView[] }) {
  const [onLaptop, setOnLaptop] = usePreference(VOICE_ON_LAPTOP);
  const [lowData, setLowData] = usePreference(LOW_DATA);
  const hasKeyboard = useMedia("(any-pointer: fine)");
  return (
    <div className="scroll">
      <div className="column">
        <Section title="Machines">
          {machines.map((machine) => (
            <MachinePanel key={machine.id} machine={machine} />
          ))}
          <a className="button" href="#/pair">
            <Plus /> Pair another machine
          </a>
          <a className="button" href="#/rules">
            <ListChecks /> Rules
          </a>
          <a className="button" href="#/audit">
            <ScrollText /> Decision history
          </a>
        </Section>
        <Section title="This device">
          <div className="panel stack">
            <Switch
              label="Low-data mode"
              hint="Conversations update every few seconds, and long tool output comes only when you ask. Cards are always shown in full."
              value={String(Boolean(lowData))}
              onChange={(on) => setLowData(on === "true" ? "yes" : "")}
            />
            <Switch
              label="Always transcribe on the laptop"
              hint="The browser's own dictation is quicker, but may send your voice to the browser's vendor."
              value={String(Boolean(onLaptop))}
              onChange={(on) => setOnLaptop(on === "true" ? "yes" : "")}
            />
          </div>
        </Section>
        {!isInstalled() && (
          <Section title="Install">
            <InstallHelp />
          </Section>
        )}
        {hasKeyboard && (
          <Section title="Keyboard">
            <dl className="panel stack facts">
              {SHORTCUTS.map(([keys, action]) => (
                <div key={keys}>
                  <dt>{action}</dt>
                  <dd>
                    <kbd>{keys}</kbd>
                  </dd>
                </div>
              ))}
            </dl>
          </Section>
        )}
      </div>
    </div>
  );
}

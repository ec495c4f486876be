import { createContext, useContext } from "react";
import type { MachineView } from "../../link/registry";
import type { Session } from "../../protocol/wire";

interface Scope {
  machine: MachineView;
  session: Session;
}

export const ScopeContext = createContext<Scope | null>(null);

/** The open session and its machine. */
export function useScope(): Scope {
  const scope = useContext(ScopeContext);
  if (!scope) throw new Error("No session is open");
  return scope;
}

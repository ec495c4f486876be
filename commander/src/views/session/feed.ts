import { useCallback, useEffect, useMemo } from "react";
import { registry } from "../../app";
import { LOW_DATA } from "../../device/preferences";
import { Feed, type Journal } from "../../link/feed";
import type { MachineLink } from "../../link/machine";
import { usePreference } from "../hooks/state";

/** A session's state may overtake its events. This long later, they are taken to be lost. */
const LAG_MS = 400;
const LOW_DATA_LAG_MS = 1500;
const SAVE_AFTER_MS = 1000;

/** Opens the feed on what is stored of its session, and keeps that up to date. Returns the function that stops. */
function openStored(link: MachineLink, feed: Feed): () => void {
  const { conversations } = registry;
  const { device } = link.pairing;
  const session = link.store.getState().mirror.sessions[feed.session];
  let isOpen = true;
  let saving: ReturnType<typeof setTimeout> | undefined;
  const save = () => {
    clearTimeout(saving);
    saving = undefined;
    const { events, atEnd } = feed.store.getState();
    if (session && atEnd) conversations.save(device, session, events).catch(console.warn);
  };
  const unsubscribe = feed.store.subscribe((_, before) => {
    // The first page is saved at once, since the app may be closed at any moment.
    if (!before.loaded && feed.cursor() !== null) save();
    else saving ??= setTimeout(save, SAVE_AFTER_MS);
  });
  const reading = session ? conversations.read(device, session).catch(() => []) : Promise.resolve([]);
  void reading.then((stored) => (isOpen ? feed.open(stored) : undefined));
  return () => {
    isOpen = false;
    unsubscribe();
    if (saving) save();
  };
}

export function useFeed(link: MachineLink, session: string): Feed {
  const brief = Boolean(usePreference(LOW_DATA)[0]);
  const lastSeq = useCallback(
    () => link.store.getState().mirror.sessions[session]?.last_seq ?? 0,
    [link, session],
  );
  const feed = useMemo(() => {
    const journal: Journal = {
      page: async (range, signal) =>
        (await link.channel.call("history", { ...range, brief }, { signal })).events,
      lastSeq,
      resume: () => void link.join(false),
    };
    return new Feed(session, journal, !brief);
  }, [link, session, brief, lastSeq]);

  useEffect(() => {
    const unsubscribe = link.subscribe(feed);
    const stopStoring = openStored(link, feed);
    let announced = 0;
    const timer = setInterval(
      () => {
        if ((feed.cursor() ?? announced) < announced && !document.hidden) feed.catchUp();
        announced = lastSeq();
      },
      feed.isLive ? LAG_MS : LOW_DATA_LAG_MS,
    );
    return () => {
      clearInterval(timer);
      stopStoring();
      feed.close();
      unsubscribe();
    };
  }, [link, feed, lastSeq]);

  return feed;
}

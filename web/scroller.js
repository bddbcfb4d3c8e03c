// Keeps the end of the conversation in sight.

import { byId } from "./dom.js";

// A reader who has scrolled further up than this is left in peace.
const FOLLOWING_PIXELS = 48;

const scroller = byId("scroller");
let height = scroller.clientHeight;

const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - height < FOLLOWING_PIXELS;

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

export function keepingToEnd(change) {
  const wasAtEnd = isAtEnd();
  change();
  if (wasAtEnd) scrollToEnd();
}

// A longer message, or a phone's keyboard, takes its room from the bottom.
new ResizeObserver(() => keepingToEnd(() => (height = scroller.clientHeight))).observe(scroller);

import { showChatMenu } from "./chat/chat-menu.js";
import { startChoices } from "./chat/choices.js";
import { focusComposer, startComposer } from "./chat/composer.js";
import { chat, enter, reachEnd, showEarlier, showLater } from "./chat/current.js";
import { find, whenReached } from "./chat/dom.js";
import { follow, scroller } from "./chat/follow.js";
import { listen } from "./chat/frames.js";
import { startHistory } from "./chat/history.js";
import { startLayout } from "./chat/layout.js";
import { startNavigation } from "./chat/navigation.js";
import { sendMessage, stop } from "./chat/sending.js";
import { start } from "./chat/start.js";
import { lastOfBranch } from "./chat/thread.js";
import { editLast, startTurnActions } from "./chat/turn-actions.js";
import { setLabels } from "./markdown/index.js";

const { copy, copied, copyFailed, image } = start.phrases;
setLabels({ copy, copied, copyFailed, image });

listen();
startLayout();
startHistory(showChatMenu);
startChoices(() => ({ chat: chat.id, after: lastOfBranch() }));
startComposer({ reachEnd, send: sendMessage, stop, editLast });
startTurnActions();
startNavigation();
whenReached(find("#earlier"), scroller, showEarlier);
whenReached(find("#later"), scroller, showLater);
find("#jump").addEventListener("click", async () => {
  scroller.focus({ preventScroll: true });
  if (await reachEnd()) follow();
});
find("#chat-options").addEventListener("click", () => {
  if (chat.id) showChatMenu({ ...chat, id: chat.id }, find("#chat-options"));
});

enter(start.chat);
focusComposer();

/** Shows a button that copies the field which its `data-copies` names. @param {HTMLButtonElement} button */
export function offerCopy(button) {
  const field = document.getElementById(button.dataset.copies ?? "");
  if (!(field instanceof HTMLTextAreaElement)) return;
  button.hidden = false;
  button.addEventListener("click", async () => {
    field.select();
    const copying = navigator.clipboard.writeText(field.value);
    button.textContent = await copying.then(() => "Copied", () => "Could not copy");
  });
  button.addEventListener("blur", () => button.textContent = "Copy");
}

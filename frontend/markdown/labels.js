export const labels = { copy: "Copy", copied: "Copied", copyFailed: "Could not copy", image: "Image" };

/** Call before the first render. @param {Partial<typeof labels>} translated */
export function setLabels(translated) {
  Object.assign(labels, translated);
}

// Files that go with a message.

import { element, icon, iconButton } from "./dom.js";

const PICTURES = ["image/jpeg", "image/png", "image/webp"];
const MOST_MEGABYTES = { image: 20, audio: 20, text: 1 };

/** @type {(file: File) => Promise<string>} */
const dataUrlOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

/** @param {ArrayBuffer} bytes */
function textOf(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** @type {(file: File) => Attachment["kind"]} */
function kindOf({ type }) {
  if (PICTURES.includes(type)) return "image";
  return type.startsWith("audio/") ? "audio" : "text";
}

/**
 * @param {File} file
 * @param {import("./models.js").Model} model
 * @returns {Promise<Attachment>}
 */
export async function readAttachment(file, model) {
  const refuse = (/** @type {string} */ cause) => Promise.reject(new Error(`cannot attach ${file.name}: ${cause}`));
  const kind = kindOf(file);
  if (kind === "image" && !(model.chat && model.images)) return refuse(`${model.id} takes no pictures`);
  if (kind === "audio" && !(model.chat && model.audio)) return refuse(`${model.id} takes no sound`);
  if (file.size > MOST_MEGABYTES[kind] * 1e6) return refuse(`the limit for ${kind} is ${MOST_MEGABYTES[kind]} MB`);
  if (kind === "image") (await createImageBitmap(file).catch(() => refuse("the picture is damaged"))).close();
  if (kind !== "text") return { name: file.name, kind, data: await dataUrlOf(file) };

  const data = textOf(await file.arrayBuffer());
  if (data === undefined) return refuse("it is not text in UTF-8, a JPEG, PNG or WebP picture, or sound");
  return { name: file.name, kind, data: data.replaceAll("\r\n", "\n") };
}

/**
 * A message's content in OpenAI's shape.
 * @param {Message} message
 */
export function contentOf({ files, content }) {
  const quoted = files.filter(({ kind }) => kind === "text").map(({ name, data }) => `${name}:\n${data.trimEnd()}`);
  const text = [...quoted, content].filter(Boolean).join("\n\n");
  const media = files.filter(({ kind }) => kind !== "text");
  if (media.length === 0) return text;
  const parts = media.map(({ kind, data }) => ({ type: `${kind}_url`, [`${kind}_url`]: { url: data } }));
  return [...parts, { type: "text", text }];
}

/**
 * @param {Attachment} file
 * @param {() => void} [onRemove]
 */
export function attachmentView({ name, kind, data }, onRemove) {
  return element(
    "figure",
    { className: `file ${kind}`, title: name },
    kind === "image" ? element("img", { src: data, alt: name }) : icon("file"),
    element("figcaption", {}, name),
    kind === "audio" && !onRemove && element("audio", { src: data, controls: true, preload: "none" }),
    onRemove && iconButton("close", `Remove ${name}`, onRemove),
  );
}

/**
 * Shows files, each with a button that takes it out of the list.
 * @param {HTMLElement} container
 * @param {Attachment[]} files
 */
export function showRemovable(container, files) {
  const remove = (/** @type {number} */ index) => {
    files.splice(index, 1);
    showRemovable(container, files);
    container.closest("form")?.querySelector("textarea")?.focus();
  };
  container.replaceChildren(...files.map((file, index) => attachmentView(file, () => remove(index))));
}

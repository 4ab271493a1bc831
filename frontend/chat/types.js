/**
 * What the server sends. docs/protocol.md describes the frames.
 *
 * @typedef {{type: string} & Record<string, any>} Frame
 * @typedef {{model: number, system: string, max_tokens: number}} Choices 0 and "" mean the default.
 * @typedef {{name: string, text: string}} Attachment
 * @typedef {{text: string, files: Attachment[]}} Writing
 * @typedef {{number: number, url: string, title: string}} Source
 * @typedef {{label: string, is_low: boolean}} Allowance
 *
 * @typedef {object} Cost
 * @property {string} label
 * @property {string} [note]
 * @property {number | null} [input_tokens]
 * @property {number | null} [output_tokens]
 * @property {boolean} [tokens_are_estimated]
 *
 * @typedef {object} Turn
 * @property {string} id
 * @property {string | null} parent
 * @property {string} prompt
 * @property {string} answer
 * @property {string} status
 * @property {string[]} [siblings]
 * @property {string} [reasoning]
 * @property {number | null} [reasoning_ms]
 * @property {Source[]} [sources]
 * @property {string} [model]
 * @property {boolean} [pretend]
 * @property {string} [notice]
 * @property {string} [detail]
 * @property {number} [trimmed]
 * @property {number | null} [lowered_cap]
 * @property {Cost | null} [cost]
 *
 * @typedef {{turns: Turn[], last: string | null}} Page Some turns of a branch, and the id of its last.
 * @typedef {{id: string, title: string, pinned: boolean}} Heading
 * @typedef {Heading & {total: string, leaf: string | null, choices: Choices} & Page} Chat
 * @typedef {Heading & {updated_at: string, total: string, running: unknown, turn?: string, excerpt?: string[]}} Row
 * @typedef {{chats: Row[], has_more: boolean}} History
 *
 * @typedef {object} Model
 * @property {number} id
 * @property {string} label
 * @property {string} prices
 * @property {boolean} pretend
 * @property {number} output_cap
 * @property {{state: string, progress: number, detail: string} | null} preparation
 *
 * @typedef {object} Outlook
 * @property {Model[]} models
 * @property {boolean} is_paused
 * @property {boolean} is_blocked
 * @property {string} [forecast]
 * @property {Allowance | null} [allowance]
 * @property {string | null} [has_room_under] the policy's stamp, if every budget has room for the draft
 *
 * @typedef {object} Start
 * @property {Chat | null} chat
 * @property {History} history
 * @property {string} policy changes when a model, price, budget or pause does
 * @property {Model[]} models
 * @property {Record<string, string>} phrases
 * @property {string} csrf_token
 * @property {number} message_characters
 * @property {string} viewer
 * @property {string} guest_viewer who this browser is while nobody is signed in
 */
export {};

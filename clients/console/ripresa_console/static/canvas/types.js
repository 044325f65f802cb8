// What the canvas draws. `editor/scene.py` makes it.

/** @typedef {[x: number, y: number]} Point */
/** @typedef {{ left: number, top: number, right: number, bottom: number }} Rect */
/** @typedef {{ source: string, port?: string, target: string }} Wire */

/**
 * @typedef {object} Box A node, as it is drawn.
 * @property {string} id
 * @property {string} title
 * @property {string} kind
 * @property {string} kindName
 * @property {string} family
 * @property {string} summary
 * @property {string[]} ports
 * @property {string} bodyPort The port that opens its body, if it is a loop or a `parallel`.
 * @property {string} owner The innermost of those around it.
 * @property {string} branch If that is a `parallel`, the first node of its branch.
 * @property {number} depth
 * @property {boolean} hasUndo
 */

/**
 * A wire's way round other nodes. It holds only while its two nodes stand at `from` and `to`.
 * @typedef {{ from: Point, to: Point, through: Point[] }} Route
 */

/**
 * @typedef {object} Scene
 * @property {Box[]} boxes Each after its owner.
 * @property {Wire[]} wires
 * @property {Record<string, Point>} positions The middle of each box's top edge.
 * @property {Record<string, Route>} routes By `SOURCE PORT TARGET`.
 * @property {boolean} isTidy Whether the server has placed all the boxes.
 */

/**
 * @typedef {object} Path What a run or a trial did.
 * @property {Record<string, string>} marks For the nodes that it visited.
 * @property {string[]} ports Those that it took, as `NODE PORT`.
 */

export {};

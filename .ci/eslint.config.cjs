module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["**/console/*.js"], languageOptions: { globals: require("globals").browser } },
];

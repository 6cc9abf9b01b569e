#!/bin/sh
# Runs git on a copy of the repository's settings that has no credentials, if there is one beside this file.
top=$(pwd -P) option=
for word do
    case $option in
        -C) top=$(cd "$top" && cd "$word" && pwd -P) ;;
        -c) ;;
        *) case $word in
            -C | -c) option=$word && continue ;;
            init | clone | --git-dir*) top= && break ;;
            -*) ;;
            *) break ;;
        esac ;;
    esac
    option=
done
while [ -n "$top" ] && [ ! -e "$top/.git" ]; do top=${top%/*}; done
unset GIT_COMMON_DIR
if [ -n "$top" ] && [ -d "${0%/*}/common$top/.git" ]; then
    export GIT_COMMON_DIR="${0%/*}/common$top/.git"
fi
exec "${0%/*}/real/git" "$@"
